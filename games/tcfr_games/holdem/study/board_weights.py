"""How much each row of a batch counts in a mean over boards."""

import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tcfr.form.layout import Floats
from tcfr.report.notation import given_weights
from tcfr.runs.batch_table import LABEL_PREFIX, NOTES
from tcfr.runs.solution import Solution
from tcfr_games.holdem.cards.deck import NUM_CARDS, hands_from, parse_cards, parse_deck
from tcfr_games.holdem.cards.ranges import names_a_file, range_weights
from tcfr_games.holdem.spot.matchups import met_by_each

_RANGES = "oop_range", "ip_range"


def row_weights(solutions: Sequence[Solution]) -> list[float]:
    """A board falls less often the more of the two ranges it blocks.

    So rows that differ only in their board share out the sum of their given weights, in proportion
    to each one's weight times its matchups.
    """
    weights, groups = np.array(given_weights(solutions), float), defaultdict(list)
    for row, solution in enumerate(solutions):
        groups[_without_board(solution)].append(row)
    for rows in groups.values():
        if rows[1:]:
            masses = weights[rows] * _matchups([solutions[row] for row in rows])
            weights[rows] = weights[rows].sum() * masses / (masses.sum() or 1)
    return list(weights.tolist())


def _without_board(solution: Solution) -> str:
    rest = {
        key: float(value) if isinstance(value, int) else value
        for key, value in solution.config["game"].items()
        if key not in ("board", *NOTES) and not key.startswith(LABEL_PREFIX)
    }
    return json.dumps(rest, sort_keys=True)


def _matchups(solutions: Sequence[Solution]) -> Floats:
    """The weight of the pairs of hands that each board leaves.

    The config is far quicker to read than every row's arrays, but a file that it names may have
    changed since.
    """
    table = solutions[0].config["game"]
    if all(key in table and not names_a_file(table[key]) for key in _RANGES) and "board" in table:
        ranges = np.array([range_weights(table[key], key) for key in _RANGES])
        deck = set(parse_deck(table.get("deck", NUM_CARDS)))
        boards = (parse_cards(solution.config["game"]["board"], "board") for solution in solutions)
        pairs = (ranges * hands_from(tuple(deck - set(board))) for board in boards)
    else:
        spots = (solution.policy.names for solution in solutions)
        pairs = (np.array([spot.by_hand(p, spot.ranges[p]) for p in (0, 1)]) for spot in spots)
    return np.array([first @ met_by_each(second) for first, second in pairs])
