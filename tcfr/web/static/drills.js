// Choose what to practise at the table, and replay the hands that lost the most EV.

import { element, fixed, inlineCards } from "./dom.js";

export function drillPanel({ drill, seats, row }, start) {
  const isChosen = (name, seat) => [String(seat), name.toLowerCase()].includes(String(drill.seat).toLowerCase());
  const seat = element("select", { "aria-label": "Your seat" }, new Option("Each seat in turn", ""), seats.map((name, number) => new Option(name, number, false, isChosen(name, number))));
  const line = element("input", { value: drill.line, placeholder: "From a line, such as x b33%", "aria-label": "The starting line" });
  const anyRow = row !== null && element("input", { type: "checkbox", checked: drill.row === null ? "" : null });
  function onsubmit(event) {
    event.preventDefault();
    start({ seat: seat.value, line: line.value, row: anyRow && !anyRow.checked ? (drill.row ?? row) : null });
  }
  return element("form", { onsubmit }, seat, line, anyRow && element("label", anyRow, " A random board each hand"), element("button", "Deal"));
}

export function mistakesPanel({ mistakes }, replay) {
  const rows = mistakes.map(({ hand, cards, board, move, loss }) => {
    const cells = [[inlineCards(cards), " on ", inlineCards(board)], move, fixed(loss), element("button", { onclick: () => replay(hand), "aria-label": `Replay hand ${hand}` }, "Replay")];
    return element("tr", cells.map((cell) => element("td", cell)));
  });
  return rows.length > 0 && element("table", element("tr", ["costliest hands", "worst move", "EV lost", ""].map((title) => element("th", title))), rows);
}
