"""Poker's policies that never look at their cards. Each checks or calls where it cannot do more."""

from collections.abc import Sequence
from functools import partial

_KINDS = dict.fromkeys(("x", "c", "check", "call"), "call") | {"f": "fold", "fold": "fold"}


def _always(wanted: str, actions: Sequence[str]) -> list[float]:
    """Each action of the `wanted` kind is as likely. To push is the only way to call a blind."""
    kinds = [_KINDS.get(action, "raise") for action in actions]
    chosen = next(kind for kind in (wanted, "call", "raise") if kind in kinds)
    return [(kind == chosen) / kinds.count(chosen) for kind in kinds]


PLAIN_POLICIES = {name: partial(_always, name) for name in ("call", "raise", "fold")}
