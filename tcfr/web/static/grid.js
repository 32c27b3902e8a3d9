// A hold'em node: the line to it, the 13 x 13 grid, and its hands.

import { bands, bar, cardChart, swatch } from "./charts.js";
import { amount, card, element, fill, fixed, inlineCards, percent, reachText, RESOLVED, sum, withArrowKeys } from "./dom.js";
import { adjust, ask, choice, link, place } from "./place.js";

const RANKS = "AKQJT98765432";
const RANGE_COLOUR = "#e8b84a";
const SCALE = [[86, 180, 233], [255, 246, 208], [230, 120, 0]];
const CELLS = [...Array(169).keys()].map((cell) => {
  const [row, column] = [Math.floor(cell / 13), cell % 13];
  return RANKS[Math.min(row, column)] + RANKS[Math.max(row, column)] + (row < column ? "s" : row > column ? "o" : "");
});
const METRICS = [["strategy", "Strategy"], ["range", "Range"], ["ev", "EV"], ["equity", "Equity"]];

function shade(share) {
  const [from, to, part] = share < 0.5 ? [SCALE[0], SCALE[1], 2 * share] : [SCALE[1], SCALE[2], 2 * share - 1];
  return `rgb(${from.map((level, index) => Math.round(level + (to[index] - level) * part)).join(" ")})`;
}

/** The mean of `figures` over some hands. */
function mean(figures, hands, weights) {
  const counted = hands.filter((hand) => figures?.[hand] != null && weights[hand] > 0);
  return sum(counted.map((hand) => figures[hand] * weights[hand])) / sum(counted.map((hand) => weights[hand]));
}

const table = (heads, rows) =>
  element(
    "div.scrolls",
    element("table", element("thead", element("tr", heads.map((head) => element("th", head)))), element("tbody", rows.map((cells) => element("tr", cells.map((cell) => element("td", cell)))))),
  );

function lineBar(node) {
  const dealt = node.steps.flatMap((step) => step.cards ?? []);
  const first = node.board.slice(0, node.board.length - dealt.length);
  const steps = node.steps.map(({ title, line, is_here: isHere, choices, cards }) => {
    const options = choices?.map(({ label, size, line: to, is_taken: isTaken }, index) =>
      to === null
        ? element("span.end", label)
        : element(isTaken ? "a.taken" : "a", { href: link({ line: to }), "data-next": isHere && !index ? "" : null }, label, size && element("small", size)),
    );
    const back = { href: link({ line }), "aria-current": isHere ? "step" : null };
    const faces = cards && element("a", { ...back, "aria-label": `Choose the ${title}` }, element("span.cards", (cards.length ? cards : [null]).map(card)));
    return element(isHere ? "li.here" : "li", element("a.title", back, title), options, faces);
  });
  const start = first.length > 0 && element("li", element("a.title", { href: link({ line: "" }) }, "board"), element("span.cards", first.map(card)));
  const end = node.player === null && !node.deal && element("li.here", element("span.end.title", "end of the hand"));
  return element("nav", { "aria-label": "The line" }, element("ol", { id: "line" }, start, steps, end));
}

function deck(node) {
  if (node.deal.flops) {
    const links = node.deal.flops.map((flop, index) => element("a", { href: link({ line: `${node.line} / ${flop}` }), "data-next": index ? null : "" }, inlineCards(flop.match(/../g))));
    return element("section.panel", element("h2", "Choose a flop that was solved"), element("div.tools", links));
  }
  const picked = [];
  const names = [..."shdc"].flatMap((suit) => [...RANKS].map((rank) => rank + suit));
  const buttons = names.map((name) => {
    const isLeft = node.deal.cards.includes(name);
    function onclick({ currentTarget }) {
      if (!isLeft) return;
      picked.includes(name) ? picked.splice(picked.indexOf(name), 1) : picked.push(name);
      currentTarget.setAttribute("aria-pressed", picked.includes(name));
      if (picked.length === node.deal.count) location.hash = link({ line: `${node.line} / ${picked.join("")}`.trim() });
    }
    return element("button", { onclick, "aria-label": name, "aria-disabled": String(!isLeft) }, card(name));
  });
  const first = names.findIndex((name) => node.deal.cards.includes(name));
  buttons[first].dataset.next = "";
  const title = node.deal.count === 1 ? `Choose the ${node.steps.at(-1).title}` : `Choose ${node.deal.count} cards`;
  if (!node.deal.count) return element("section.panel", element("a", { href: link({ line: `${node.line} /` }) }, "Next round"));
  return element("section.panel", element("h2", title), withArrowKeys(element("div.deck", buttons), buttons, 13, first));
}

/** At a deal, the report on its card. Later in that street, this node on each of those cards. */
function cardReport(node) {
  const at = node.line.lastIndexOf("/") + 2;
  const lineOf = (name) => (node.deal ? `${node.line} / ${name}` : node.line.slice(0, at) + name + node.line.slice(at + 2));
  const body = element("div");
  async function ontoggle({ target }) {
    if (!target.open || body.firstChild) return;
    fill(body, element("p.quiet", "Reading every card…"));
    try {
      fill(body, cardChart(await ask("report", { line: lineOf("*"), by: "runout" }), lineOf));
    } catch (error) {
      fill(body, element("p.fault", error.message));
    }
  }
  const isDear = node.solves_turns && node.board.length - !node.deal === 3;
  const title = (node.deal ? "Each next card" : "This node on each card") + (isDear ? " (solves every turn again)" : "");
  return element("details.panel", { id: "cards", ontoggle, open: node.deal && !isDear ? "" : null }, element("summary", title), body);
}

class Hands {
  constructor(node) {
    const { player, metric, hands } = place();
    this.node = node;
    this.player = /^\d$/.test(player) && node.ranges[player] ? Number(player) : (node.player ?? 0);
    this.range = node.ranges[this.player];
    this.acts = this.player === node.player;
    this.metrics = METRICS.filter(([key]) => (key === "strategy" ? this.acts : key === "range" || this.range[key]));
    this.metric = this.metrics.some(([key]) => key === metric) ? metric : this.metrics[0][0];
    this.filter = this.range.classes && hands;
    this.chosen = this.filter ? (this.range.classes[this.filter] ?? []) : [...this.range.hands.keys()];
    this.colours = node.actions.map(({ colour }) => colour);
    this.byCell = CELLS.map(() => []);
    for (const hand of this.chosen) this.byCell[this.range.cells[hand]].push(hand);
  }

  weight = (hands) => sum(hands.map((hand) => this.range.weights[hand]));
  mix = (hands, weights = this.range.shares) => this.node.strategy.map((shares) => mean(shares, hands, weights));
  figure = (key, hands) => mean(this.range[key], hands, this.range.shares);

  tools() {
    const box = element("textarea", { readonly: "", rows: 3, hidden: "", "aria-label": "The range" });
    const onclick = async ({ currentTarget }) => {
      try {
        const line = this.filter ? `${this.filter} | ${this.node.line}` : this.node.line;
        box.value = (await ask("range", { line, player: this.player })).text;
        box.hidden = false;
        await navigator.clipboard.writeText(box.value);
        currentTarget.textContent = "Copied";
      } catch (error) {
        box.value ||= error.message;
        box.hidden = false;
        box.select();
      }
    };
    const classes = this.range.classes && [...new Set([...Object.keys(this.range.classes), this.filter].filter(Boolean))];
    const filter = classes && element(
      "select",
      { "aria-label": "Class of hand", "data-focus": "filter", onchange: ({ target }) => adjust({ hands: target.value }) },
      new Option("All hands", ""),
      classes.map((name) => new Option(name, name, false, name === this.filter)),
    );
    const seats = this.node.seats.map((seat, player) => [player, seat]);
    const follow = (player) => adjust({ player: player === this.node.player ? null : player });
    return [
      element("div.tools", choice("Player", seats, this.player, follow), choice("Show", this.metrics, this.metric, (metric) => adjust({ metric })), filter, element("button", { onclick }, "Copy range")),
      box,
    ];
  }

  grid(show) {
    const heights = this.byCell.map((hands, cell) => this.weight(hands) / (this.node.combos[cell] || 1));
    const tallest = Math.max(...heights) || 1;
    const hasFigures = this.metric === "ev" || this.metric === "equity";
    const figures = this.byCell.map((hands) => (hasFigures ? this.figure(this.metric, hands) : NaN));
    const seen = figures.filter((figure, cell) => Number.isFinite(figure) && heights[cell] > 1e-3 * tallest);
    const [low, high] = this.metric === "ev" ? [Math.min(...seen), Math.max(...seen)] : [0, 1];
    const written = (figure) => (this.metric === "ev" ? fixed(figure, (Math.abs(high) < 1000) + (Math.abs(high) < 10)) : percent(figure, 0));
    let pinned = CELLS.indexOf(place().cell);
    const cells = this.byCell.map((hands, cell) => {
      const isThere = heights[cell] > 5e-4 * tallest;
      const level = Math.min(Math.max((figures[cell] - low) / (high - low || 1), 0), 1);
      const background = hasFigures ? shade(level) : this.metric === "range" ? RANGE_COLOUR : bands(this.mix(hands, this.range.weights), this.colours);
      const text = hasFigures ? written(figures[cell]) : this.metric === "range" && percent(heights[cell], 0);
      const height = hasFigures ? 1 : Math.max(heights[cell] / tallest, 0.06);
      function onclick() {
        pinned = pinned === cell ? -1 : cell;
        cells.forEach((each, other) => each.setAttribute("aria-pressed", other === pinned));
        history.replaceState(null, "", link({ cell: CELLS[pinned] }));
        show(cell);
      }
      const events = { onclick, onmouseenter: () => show(cell), onfocus: () => show(cell) };
      const attributes = { "aria-label": CELLS[cell], "aria-pressed": String(cell === pinned), "data-focus": CELLS[cell], ...events };
      const paint = isThere && element("i", { style: { background, height: `${100 * height}%` } });
      return element(isThere ? "button" : "button.absent", attributes, paint, element("span", CELLS[cell]), isThere && text && element("small", text));
    });
    const first = pinned < 0 ? Math.max(heights.findIndex((height) => height > 0.05 * tallest), 0) : pinned;
    show(first);
    const grid = element("div", { id: "grid", role: "group", "aria-label": "Starting hands", onmouseleave: () => pinned >= 0 && show(pinned) }, cells);
    const scale = hasFigures && seen.length > 0 && element(
      "div.quiet",
      { id: "scale" },
      element("span", written(low)),
      element("i.bar", { style: { background: `linear-gradient(to right, ${[0, 0.5, 1].map(shade)})` } }),
      element("span", written(high), this.metric === "ev" && ` ${this.node.unit}`),
    );
    return [withArrowKeys(grid, cells, 13, first), scale];
  }

  combos(cell) {
    const { hands, weights, ev, ev_chips: chips, equity, classes } = this.range;
    const { actions, strategy, action_ev: values, assumes_best_play: marks } = this.node;
    const rows = this.byCell[cell].map((hand) => [
      inlineCards(hands[hand].match(/../g)),
      String(Number(weights[hand].toPrecision(3))),
      ...(equity ? [percent(equity[hand])] : []),
      ...[ev, chips].filter(Boolean).map((figures) => fixed(figures[hand])),
      ...(this.acts ? strategy.map((shares, action) => [percent(shares[hand]), values && element("small", fixed(values[action][hand]), marks?.[action][hand] && "*")]) : []),
    ]);
    const heads = ["hand", "weight", ...[equity && "equity", ev && "EV", chips && "in chips"].filter(Boolean), ...(this.acts ? actions.map(({ label, colour }) => [swatch(colour), label.replace(/ \(.*/, "")]) : [])];
    const names = Object.keys(classes ?? {}).filter((name) => name !== "no draw" && this.byCell[cell].some((hand) => classes[name].includes(hand)));
    const title = element("h2", CELLS[cell], element("span.quiet", ` ${names.join(", ")}`));
    const isMarked = this.acts && marks?.some((marked) => this.byCell[cell].some((hand) => marked[hand]));
    const note = isMarked && element("p.quiet", "* The hand rarely gets this far, so its later play was solved again, as a best response.");
    return [title, rows.length ? table(heads, rows) : element("p.quiet", "No such hand is here."), note];
  }

  summary() {
    const { node } = this;
    const hasValues = Boolean(this.range.equity);
    const hasChips = Boolean(this.range.ev_chips);
    const rows = node.ranges.map(({ weights, shares, ev, ev_chips: chips = ev, equity }, player) => {
      const all = [...weights.keys()];
      const [won, share] = [mean(chips, all, shares), mean(equity, all, shares)];
      const more = hasValues ? [amount(node.stacks[player]), percent(share, 2), fixed(mean(ev, all, shares)), ...(hasChips ? [fixed(won)] : []), percent(node.line.endsWith("f") ? NaN : won / share / node.pot)] : [];
      return [node.seats[player] + (player === node.player ? " to act" : ""), fixed(sum(weights), 1), ...more];
    });
    const heads = [hasValues ? `pot ${amount(node.pot)} chips` : "", "combos", ...(hasValues ? ["stack", "equity", "EV", ...(hasChips ? ["in chips"] : []), "EQR"] : [])];
    const reach = hasValues && element("p.quiet", `Reached in ${reachText(node.reach)} of hands.`);
    const resolved = node.resolved && element("p.fault", RESOLVED);
    return element("section.panel", { id: "summary" }, table(heads, rows), reach, node.notes?.map((note) => element("p.fault", note)), resolved);
  }

  actions() {
    const { actions, strategy, action_ev: values, player, ranges } = this.node;
    if (!actions.length) return null;
    const { shares, hands } = ranges[player];
    const chosen = this.acts ? this.chosen : [...hands.keys()];
    const mix = strategy.map((played) => mean(played, chosen, shares));
    const rows = actions.map(({ label, colour }, action) => {
      const taking = shares.map((share, hand) => share * strategy[action][hand]);
      return [[swatch(colour), label], percent(mix[action]), ...(values ? [fixed(mix[action] >= this.node.least_frequency ? mean(values[action], chosen, taking) : NaN)] : [])];
    });
    const title = this.node.seats[player] + (this.acts && this.filter ? ` with ${this.filter}` : "");
    return element("section.panel", { id: "actions" }, bar(mix, this.colours), table([title, "frequency", ...(values ? ["EV when taken"] : [])], rows));
  }

  classes() {
    const { classes, shares, ev } = this.range;
    const rows = Object.entries(classes ?? {}).flatMap(([name, hands]) => {
      const share = sum(hands.map((hand) => shares[hand] ?? 0));
      const toggle = { "aria-pressed": String(name === this.filter), "data-focus": name, onclick: () => adjust({ hands: name === this.filter ? null : name }) };
      const figures = ev ? [percent(this.figure("equity", hands)), fixed(this.figure("ev", hands))] : [];
      return share < 5e-5 ? [] : [[element("button", toggle, name), percent(share), ...figures, this.acts && bar(this.mix(hands), this.colours)]];
    });
    const heads = ["class", "share", ...(ev ? ["equity", "EV"] : []), this.acts ? "strategy" : ""];
    return rows.length > 0 && element("section.panel", { id: "classes" }, table(heads, rows));
  }
}

export function gridPage(node) {
  const hands = new Hands(node);
  const combos = element("section.panel", { id: "combos" });
  const grid = hands.grid((cell) => fill(combos, hands.combos(cell)));
  const hasCards = node.has_reports && (node.deal || node.line.includes("/"));
  const report = hasCards && (node.cardReport ??= cardReport(node));
  return [
    lineBar(node),
    node.deal && [deck(node), report],
    element(
      "div.split",
      element("div.stack", element("section.panel", hands.tools(), grid), !node.deal && report),
      element("div.stack", hands.summary(), hands.actions(), combos, hands.classes()),
    ),
  ];
}
