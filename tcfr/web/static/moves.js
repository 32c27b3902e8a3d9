// A board game's position, and the mover's chance after each move.

import { PALETTE, bar } from "./charts.js";
import { element, percent } from "./dom.js";
import { link } from "./place.js";
import { board } from "./positions.js";

export function boardPage({ line, played, mover, diagram, moves }) {
  const to = (names) => link({ line: names.join(" ") });
  const steps = ["start", ...played].map((words, count) => element("a", { href: to(line.slice(0, count)) }, words));
  const rows = moves.map(([name, words, chance], index) => {
    const cells = [element("a", { href: to([...line, name]), "data-next": index ? null : "" }, words), percent(chance), bar([chance], PALETTE)];
    return element("tr", cells.map((cell) => element("td", cell)));
  });
  const side = diagram?.sides?.[mover] ?? `player ${mover}`;
  const heads = element("tr", element("th", `${side} to move`), element("th", "chance to win"), element("th"));
  const table = element("div.scrolls", element("table", element("thead", heads), element("tbody", rows)));
  // Of a pawn's promotions, a click takes the best.
  const play = (names) => (location.hash = to([...line, moves.find(([name]) => names.includes(name))[0]]));
  return [
    element("nav.tools", { "aria-label": "The moves" }, steps),
    element(
      "div.split",
      diagram && element("section.panel", board(diagram, 0, play)),
      element("section.panel", rows.length ? [table, element("p.quiet", "The network's estimate. A draw counts as half.")] : "The game is over."),
    ),
  ];
}
