// Where the explorer is, which its URL holds; and its questions to the server.

import { byId, element, fill } from "./dom.js";

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function encoded(keys) {
  return new URLSearchParams(Object.entries(keys).filter(([, value]) => (value ?? "") !== "")).toString();
}

/** The link to here with some keys changed. Null takes one out. */
export const link = (changes) => `#${encoded({ ...place(), ...changes })}`;

/** The link to another run or page. */
export const fresh = (keys) => `#${encoded(keys)}`;

/** The link to another node. It shows whoever acts there. */
export const toLine = (line, more = {}) => link({ line, then: null, nearest: null, player: null, ...(place().player && { metric: null }), ...more });

/** Change how a node is shown, with no new step for Back. */
export function adjust(changes) {
  history.replaceState(null, "", link(changes));
  dispatchEvent(new Event("adjusted"));
}

const waits = new Map();

function showWaits() {
  const text = [...waits.values()].filter(Boolean).at(-1);
  byId("progress").hidden = !text;
  fill(byId("progress"), element("progress"), text);
}

export async function fetched(path, keys, options) {
  const query = new URLSearchParams(Object.entries(keys).filter(([, value]) => value !== undefined && value !== null));
  const response = await fetch(`/api/${path}?${query}`, options).catch(() => {
    throw new Error("The explorer does not answer. Is `tcfr explore` still running?");
  });
  const answer = await response.json().catch(() => ({ error: `The server failed, with status ${response.status}.` }));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

export const send = (path, body) => fetched(path, {}, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

/** About the present run, row and setting. While it waits, the page says for what. */
export async function ask(path, keys = {}) {
  const { run, row, setting } = place();
  const ticket = Math.random().toString(36).slice(2);
  waits.set(ticket, "");
  const polling = setInterval(async () => {
    const { text } = await fetched("progress", { ticket }).catch(() => ({}));
    if (waits.has(ticket)) waits.set(ticket, text ?? "Working");
    showWaits();
  }, 300);
  try {
    return await fetched(path, { run, row, setting, ...keys, ticket });
  } finally {
    clearInterval(polling);
    waits.delete(ticket);
    showWaits();
  }
}

export const newestVersion = () => fetched("version", { run: place().run }).then(({ version }) => version, () => null);

/** Buttons of which one is pressed. `options` are pairs of a value and its label. */
export function choice(title, options, chosen, choose) {
  const buttons = options.map(([value, label]) =>
    element("button", { "aria-pressed": String(value === chosen), "data-focus": `${title} ${value}`, onclick: () => choose(value) }, label),
  );
  return element("span.choice", { role: "group", "aria-label": title }, buttons);
}
