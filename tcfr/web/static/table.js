// The table: its controls, and its exchanges with the server.

import { amount, byId, element, fill, fixed, inlineCards, percent } from "./dom.js";
import { drillPanel, mistakesPanel } from "./drills.js";
import { die, position, priced, who } from "./positions.js";

const MOST_BUTTONS = 40;
const FIRST_PATIENCE = 30; // seconds, until the server has said how long its bot may take
const SETTLING = 250; // milliseconds in which new controls take no click, such as a second tap
const DOUBLE_PRESS = 700; // milliseconds within which a second Enter is taken for a slip
let answered = null;
let drawnDrill = null;
let lastPress = -Infinity;
let isBusy = true;
let requests = Promise.resolve();

const signed = (number) => (number > 0 ? "+" : "") + amount(number);
const wantsPanel = () => byId("show-panel").checked;
const shown = () => (wantsPanel() ? answered : { ...answered, ...answered.veiled });
const move = (action) => act("api/move", { action });
const button = (label, onclick, ...more) => element("button", { onclick }, ...more, label);

function actionButton({ name, label, price }) {
  return button(priced(label, price), () => move(name), { "data-is-safe": label === "check" || null });
}

function wagerForm(least, most) {
  const box = element("input", { type: "number", min: least, max: most, value: least, required: "" });
  box.setAttribute("aria-label", "Your total for this street");
  function onsubmit(event) {
    event.preventDefault();
    move(String(box.valueAsNumber));
  }
  return element("form", { onsubmit }, box, element("button", "Wager to this"));
}

function bidButtons({ actions, dice }) {
  const bids = actions.filter(({ name }) => name.includes("x")).map(({ name, label }) => {
    const [quantity, face] = name.split("x");
    const place = { "aria-label": label, style: { "grid-column": face } };
    return button([`${quantity} ×`, die(Number(face))], () => move(name), place);
  });
  const call = actions.filter(({ name }) => !name.includes("x")).map(actionButton);
  return [element("div.bids", { style: { "--columns": dice.sides } }, bids), call];
}

function controls(table) {
  if (table.result !== null) return button(table.scene ? "Next hand" : "Next game", () => act("api/deal", {}));
  const actions = table.actions.filter(({ name }) => !table.diagram?.moves[name]);
  if (table.amounts) return [actions.map(actionButton), wagerForm(...table.amounts)];
  if (actions.length <= MOST_BUTTONS) return table.dice?.sides <= 8 ? bidButtons(table) : actions.map(actionButton);
  const menu = element("select", { "aria-label": "Action" }, actions.map(({ name, label }) => new Option(label, name)));
  return [menu, button("Play", () => move(menu.value))];
}

/** A pawn's last step is several moves, one for each piece that it may become. */
function playSquares(names) {
  if (isBusy) return;
  if (names.length === 1) return move(names[0]);
  const pieces = { q: "queen", r: "rook", b: "bishop", n: "knight" };
  fill(byId("actions"), Object.entries(pieces).map(([letter, piece]) => actionButton({ name: names[0].slice(0, 4) + letter, label: piece })));
  byId("actions").firstChild.focus();
}

function thought({ infoset, actions }) {
  const titles = ["Action", "", "Probability", actions[0].advantage === null ? "" : "Advantage"];
  const rows = actions.map(({ label, probability, advantage, chosen }) => {
    const gain = advantage === null ? "" : signed(Number(advantage.toPrecision(3)));
    const cells = [label, element("meter", { value: probability }), percent(probability), gain];
    return element(chosen ? "tr.chosen" : "tr", cells.map((cell) => element("td", cell)));
  });
  return element("table", element("caption", infoset), element("tr", titles.map((title) => element("th", title))), rows);
}

function status(table) {
  const moves = table.rounds?.flatMap((street) => street.moves) ?? table.log;
  const [player, ...said] = moves.at(-1) ?? [table.seat];
  const last = player === table.seat ? "" : `${who(table, player)}: ${priced(...said)}. `;
  if (table.result === null) return `${last}Your move.`;
  if (table.result === 0) return last + (table.diagram ? "A draw." : "Even.");
  return `${last}You ${table.result > 0 ? "win" : "lose"} ${amount(Math.abs(table.result))}.`;
}

/** The cards that fall after an all-in come as one round, and are listed by street. */
function streets({ scene, rounds }) {
  const names = scene.hands[0].length === 2 ? { 0: "Preflop", 3: "Flop", 4: "Turn", 5: "River" } : {};
  let shown = 0;
  return rounds.flatMap(({ cards, moves }, index) => {
    const [first, last] = [shown, (shown += cards.length)];
    const ends = index > 0 && names[first] && names[last] ? [3, 4, 5].filter((end) => first < end && end <= last) : [last];
    return ends.map((end, part) => ({ title: names[end] ?? `Round ${index + 1}`, cards: cards.slice((ends[part - 1] ?? first) - first, end - first), moves: end === last ? moves : [] }));
  });
}

function log(table) {
  const entry = ([player, ...said]) => element("li", `${who(table, player)}: ${priced(...said)}`);
  if (table.rounds) {
    return streets(table).map(({ title, cards, moves }) => [element("li.street", `${title} `, inlineCards(cards)), ...moves.map(entry)]);
  }
  return table.result === null || table.dice || table.diagram ? table.story.map(entry) : [];
}

function costs({ losses, lost_ev: total, result, unit }) {
  const lines = losses.map(({ move: words, loss, best, resolved }) =>
    element("div", loss < 0.005 ? `Your ${words} cost no EV.` : `Your ${words} cost ${fixed(loss)} ${unit} of EV: the best was ${best}.`, resolved && element("span.quiet", " (solved again)")),
  );
  return element("p", result !== null && lines, element("div.quiet", `EV given up in all: ${fixed(total)} ${unit}`));
}

function draw() {
  const table = shown();
  const games = table.scene ? "hand" : "game";
  document.title = `${table.title} · tcfr`;
  for (const id of ["title", "caption", "note"]) byId(id).textContent = table[id];
  byId("score").textContent = `${signed(table.won)} in ${table.hands} ${games}${table.hands === 1 ? "" : "s"}${table.is_replay ? ". This replay does not count." : ""}`;
  fill(byId("position"), position(table, playSquares));
  Object.assign(byId("ending"), { textContent: table.ending, hidden: !table.ending });
  fill(byId("log"), log(table));
  byId("costs").hidden = table.lost_ev === null;
  fill(byId("costs"), costs(table));
  byId("rules").hidden = !table.rules;
  byId("rules").lastChild.textContent = table.rules;
  byId("drill").hidden = !table.drill;
  const chosen = JSON.stringify(table.drill);
  if (table.drill && chosen !== drawnDrill) fill(byId("choices"), drillPanel(table, (drill) => act("api/drill", drill)));
  drawnDrill = chosen;
  fill(byId("mistakes"), mistakesPanel(table, (hand) => act("api/replay", { hand })));
  byId("panel").hidden = !table.thoughts;
  fill(byId("thoughts"), table.thoughts?.length ? table.thoughts.map(thought).reverse() : "None yet.");
}

function say(text, isFault) {
  byId("message").textContent = text;
  byId("message").classList.toggle("fault", Boolean(isFault));
}

function setBusy(busy) {
  isBusy = busy;
  for (const control of byId("actions").querySelectorAll("*")) control.disabled = busy;
}

/** To the square that had it, or to a control that costs nothing. A key cannot call by habit. */
function restoreFocus(square) {
  const actions = byId("actions");
  const onBoard = answered?.result === null && (document.querySelector(`[data-focus="${square}"]`) ?? document.querySelector(".board .open"));
  const risksChips = answered?.scene && answered.result === null;
  const control = actions.querySelector("[data-is-safe]") ?? (risksChips ? byId("message") : actions.querySelector("button, select"));
  (onBoard || control)?.focus({ preventScroll: true });
}

async function exchange(path, body) {
  const extras = { panel: wantsPanel(), ...(answered && { sitting: answered.sitting }) };
  const signal = AbortSignal.timeout(1000 * (answered?.patience ?? FIRST_PATIENCE));
  const post = { signal, method: "POST", headers: { "Content-Type": "application/json" } };
  try {
    const response = await (body
      ? fetch(path, { ...post, body: JSON.stringify({ ...body, ...extras }) })
      : fetch(`${path}?${new URLSearchParams(extras)}`, { signal }));
    const answer = await response.json();
    if ("turn" in answer) answered = answer;
    draw();
    fill(byId("actions"), controls(shown()));
    say(answer.error ?? status(shown()), answer.error);
  } catch (error) {
    const cause = error.name === "TimeoutError" ? "The table has stopped answering." : "The table does not answer.";
    say(`${cause} Is \`tcfr play\` still running?`, true);
    fill(byId("actions"), button("Try again", () => act("api/table")));
  }
}

function act(path, body) {
  if (isBusy) return;
  const square = document.activeElement.dataset?.focus;
  byId("message").focus({ preventScroll: true });
  setBusy(true);
  say("Waiting for the bot.");
  const sent = body && { ...body, turn: answered.turn };
  requests = requests.then(async () => {
    await exchange(path, sent);
    setBusy(true);
    await new Promise((resolve) => setTimeout(resolve, SETTLING));
    setBusy(false);
    if ([byId("message"), document.body].includes(document.activeElement)) restoreFocus(square);
  });
}

function refresh() {
  if (answered) draw(); // so that secrets are hidden at once, whatever the server does
  requests = requests.then(() => exchange("api/table")).then(() => setBusy(false));
}

// The second click of a double-click, or a key that is held down or pressed twice, would land on the next position.
function refuseRepeat(event) {
  const isPress = ["Enter", " "].includes(event.key);
  const isRepeat = event.type === "click" ? event.detail > 1 : isPress && (event.repeat || event.timeStamp - lastPress < DOUBLE_PRESS);
  if (event.type === "keydown" && !isRepeat) lastPress = isPress ? event.timeStamp : -Infinity;
  if (isRepeat && event.target.closest("button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}

for (const type of ["click", "keydown"]) byId("game").addEventListener(type, refuseRepeat, true);
const [, explored] = location.pathname.match(/^\/play\/([^/]+)/) ?? [];
Object.assign(byId("back"), { hidden: !explored, href: `/#run=${explored?.replaceAll("+", "%2B")}` });
byId("show-panel").addEventListener("change", refresh);
addEventListener("pageshow", () => {
  // A link from the explorer names a drill.
  const { seat, line = "", row } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  refresh();
  if (location.hash) requests.then(() => answered && act("api/drill", { seat, line, row: row && Number(row) }));
  history.replaceState(null, "", location.pathname);
});
