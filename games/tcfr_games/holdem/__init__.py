"""Heads-up no-limit hold'em. Make a spot with `tcfr.load_game("holdem", ...)`."""

from tcfr_games.holdem.evaluator import hand_strength
from tcfr_games.holdem.local_response import local_best_response
from tcfr_games.holdem.ranges import parse_range
from tcfr_games.holdem.results import result_at
from tcfr_games.holdem.suits import distinct_flops

__all__ = [
    "distinct_flops",
    "hand_strength",
    "local_best_response",
    "parse_range",
    "result_at",
]
