"""What float32 and float64 can resolve of a game's NashConv."""

from collections.abc import Sequence

import numpy as np

from tcfr.form.compiled import LoadedGame

# In units of the last place of a payoff. A best response errs by about one.
_TRUSTED_ULPS = 256
_FLOOR_ULPS = 4


def is_resolved(game: LoadedGame, nash_conv: float | None, dtype: str) -> bool:
    """Whether a NashConv that was computed in `dtype` stands. Otherwise float64 must confirm it."""
    least = _TRUSTED_ULPS * float(np.finfo(dtype).eps) * game.payoff_scale
    return dtype == "float64" or nash_conv is None or nash_conv >= least


def floor(game: LoadedGame, dtype: str) -> float:
    """The NashConv that rounding in `dtype` amounts to."""
    return _FLOOR_ULPS * float(np.finfo(dtype).eps) * game.typical_payoff


def confirmable(game: LoadedGame, target: float | None) -> float | None:
    """`target`, unless even float64 could not tell that it is met."""
    is_lost = target is not None and target * game.num_players < floor(game, "float64")
    return None if is_lost else target


def stall_note(game: LoadedGame, dtype: str, curve: Sequence[tuple[int, float]]) -> str | None:
    """What to tell the user if rounding keeps NashConv from falling.

    Args:
      curve: the iteration and the NashConv of each evaluation so far.
    """
    done, last = curve[-1]
    early = min((own for at, own in curve if 4 * at <= done), default=np.inf)
    late = min(own for at, own in curve if 4 * at > done)
    least = floor(game, dtype)
    if not (last < least or (last < least * _TRUSTED_ULPS and late > 0.7 * early)):
        return None
    if dtype == "float32":
        return (
            'float32 stalls about here, on its own rounding. Set dtype = "float64" to go further.'
        )
    return f"float64, the widest dtype, cannot tell a NashConv under {least:.1g} from zero."
