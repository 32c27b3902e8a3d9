"""Copy a range out of a solution."""

from typing import Protocol

from tcfr.cfr.policy import AnyPolicy, HasPolicy, unwrapped
from tcfr.errors import PolicyError
from tcfr.form.layout import Floats
from tcfr.game.protocol import offers
from tcfr.report.views import view_for
from tcfr_games.holdem.betting.lines import words_of
from tcfr_games.holdem.cards.classes import as_range_text
from tcfr_games.holdem.cards.deck import Cards


class HasRanges(Protocol):
    def arrived(self, policy: AnyPolicy, line: str) -> tuple[Floats, Cards]:
        """`[1326]`: the range of whoever made a line's last action; and the board."""


def range_text(solution: HasPolicy | AnyPolicy, line: str) -> str:
    """The range with which a line's last action is taken, as text that tcfr and PioSOLVER read.

    Weights are rounded to four places.

    Args:
      solution: of a hold'em spot, of push or fold, or of whole hands that were solved exactly.
      line: such as `"push"`, `"r200 c"` or `"x b50"`.

    Example:
      >>> import tcfr
      >>> from tcfr_games.holdem import range_text
      >>> spot = dict(name="holdem", board="Kd8s5h3c2d", pot=100, stack=100, ip_range="QQ")
      >>> spot |= dict(oop_range="AA,JJ", river={"oop_bet": "a"})
      >>> range_text(tcfr.solve(spot, target="0.01%"), "a100")[:9]
      'AA,JJ:0.5'
    """
    policy = unwrapped(solution)
    if not (isinstance(policy, AnyPolicy) and offers(view := view_for(policy.family), HasRanges)):
        raise PolicyError(f"Range text needs an exact solution of hold'em, not {solution!r:.80}.")
    if not words_of(line):
        raise PolicyError("Name a line. The range is that of its last action, as in 'x b50'.")
    return as_range_text(*view.arrived(policy, line))
