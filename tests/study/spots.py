"""Small spots, and a plain account of the figures at a line."""

import numpy as np

import tcfr
from tcfr_games.holdem import result_at
from tcfr_games.holdem.betting.lines import write_line

SIZES = {"bet": "50%", "raise": "a"}
# One suit on the flop leaves the other three alike.
FLOP = {"name": "holdem", "board": "AsKsTs", "deck": 20, "pot": 100, "stack": 400}
FLOP |= {"oop_range": "TT+,AQ,KJ:0.5,QJ,JT", "ip_range": "JJ+,AJ,KQ,QT:0.7,QJ:0.3"}
FLOP |= {"flop": SIZES, "turn": SIZES, "river": SIZES}
TURN = {"name": "holdem", "board": "Jh9h6c2s", "pot": 100, "stack": 400}
TURN |= {"oop_range": "66+,AJ,KQ,T8s,87s,A5s", "ip_range": "55-JJ,AQ,KJ,QT,T9s,76s"}
TURN |= {"turn": {"bet": "33%,75%", "raise": "3x"}, "river": SIZES}
RIVER = {"name": "holdem", "board": "Kd8s5h3c2d", "pot": 100, "stack": 100}
RIVER |= {"oop_range": "AA,JJ", "ip_range": "QQ", "river": {"oop_bet": "a"}}


def mean_evs(solution, line=""):
    return np.array([own.mean(own.ev) for own in result_at(solution, line).ranges])


def assert_results_close(ours, theirs, tolerance):
    np.testing.assert_allclose(ours.action_ev, theirs.action_ev, rtol=0, atol=tolerance)
    for first, second in zip(ours.ranges, theirs.ranges, strict=True):
        np.testing.assert_allclose(first.ev, second.ev, rtol=0, atol=tolerance)
        np.testing.assert_allclose(first.equity, second.equity, rtol=0, atol=1e-12)


def lines_of(game, **changes):
    tree = tcfr.load_game(game, **changes).names.tree
    return {write_line(tree, node) for node in range(len(tree.nodes))}
