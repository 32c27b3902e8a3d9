"""Action and card abstraction, blueprints, depth limits, and the agents that play hold'em by them.

A blueprint is made by `tcfr.solve(game, method="blueprint")`, and value networks by `"resolve"`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tcfr_abstraction.blueprint.improvement import find_holes, improve
from tcfr_abstraction.blueprint.restriction import lift, restrict
from tcfr_abstraction.blueprint.translation import pseudo_harmonic
from tcfr_abstraction.cards.buckets import card_buckets

__all__ = [
    "card_buckets",
    "find_holes",
    "improve",
    "lift",
    "pseudo_harmonic",
    "restrict",
    "solve_depth_limited",
]

if TYPE_CHECKING:
    from tcfr_abstraction.deepstack.spots import solve_depth_limited
else:

    def __getattr__(name: str) -> Any:
        """Only a depth limit needs flax, which is slow to import."""
        if name == "solve_depth_limited":
            return import_module("tcfr_abstraction.deepstack.spots").solve_depth_limited
        raise AttributeError(f"module 'tcfr_abstraction' has no attribute {name!r}")
