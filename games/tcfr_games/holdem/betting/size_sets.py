"""Named sets of bet sizes. A saved config names its set, so these must never change."""

from tcfr import GameError
from tcfr.engine import JsonObject, suggest

_THRESHOLD = {"all_in_threshold": "67%"}
SIZE_SETS: dict[str, JsonObject] = {
    "simple": {
        "flop": {"bet": "33%", "raise": "3x", "cap": 3, "donk": "none"},
        "turn": {"bet": "66%", "raise": "3x", "cap": 3, "donk": "none"},
        "river": {"bet": "75%", "raise": "a", "donk": "none"},
        **_THRESHOLD,
    },
    "standard": {
        "flop": {"bet": "33%,75%", "raise": "3x", "cap": 3, "donk": "none"},
        "turn": {"bet": "50%,100%", "raise": "3x", "cap": 3, "donk": "none"},
        "river": {"bet": "50%,100%,a<200%", "raise": "3x", "cap": 3, "donk": "50%"},
        **_THRESHOLD,
    },
    "wide": {
        "flop": {"bet": "25%,50%,100%", "raise": "3x", "cap": 4, "donk": "33%"},
        "turn": {"bet": "33%,75%,150%", "raise": "3x,a<300%", "cap": 4, "donk": "33%"},
        "river": {"bet": "33%,75%,150%,a", "raise": "3x,a", "cap": 4},
        **_THRESHOLD,
    },
    "none": {},
}


def size_set(name: object) -> JsonObject:
    """The keys of a spot that a set stands for."""
    if (key := str(name).strip().lower()) not in SIZE_SETS:
        raise GameError(
            f"sizes must name a set, not {name!r:.40}. {suggest(key, SIZE_SETS)} Give your own "
            'by street, as in river = { bet = "50%" }.'
        )
    return SIZE_SETS[key]
