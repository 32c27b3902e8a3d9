"""Heads-up no-limit hold'em. Make a spot with `tcfr.load_game("holdem", ...)`."""

from typing import TYPE_CHECKING

from tcfr.engine import lazy_names as _lazy_names

if TYPE_CHECKING:
    from tcfr_games.holdem.arrays.solving import MissedTargetError, solve_arrays
    from tcfr_games.holdem.cards.evaluator import hand_strength
    from tcfr_games.holdem.cards.ranges import parse_range
    from tcfr_games.holdem.cards.suits import distinct_flops
    from tcfr_games.holdem.display.family import range_text, result_at, spot_at
    from tcfr_games.holdem.review.reviews import review_hands
    from tcfr_games.holdem.simulator.local_response import local_best_response
    from tcfr_games.holdem.study.reports import report
else:
    __getattr__, __dir__ = _lazy_names(__name__, __file__)

__all__ = [
    "MissedTargetError",
    "distinct_flops",
    "hand_strength",
    "local_best_response",
    "parse_range",
    "range_text",
    "report",
    "result_at",
    "review_hands",
    "solve_arrays",
    "spot_at",
]
