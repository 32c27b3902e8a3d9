"""Where PioSOLVER and TexasSolver turn sizes into wagers differently from tcfr."""

import math
import operator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from tcfr_games.holdem.betting.wagers import SCALARS, Decision, Rules, Size


@dataclass(frozen=True)
class PioRules(Rules):
    """On the host only."""

    reaches = staticmethod(operator.gt)

    def _rounded_total(self, at: Decision, size: Size, least: int, ops: Any) -> int:
        if size.number is None or size.unit not in "%xc":
            return int(at.total(size, least))
        wanted = {
            "%": at.other + at.pot * size.number / 100,
            "x": at.own + (at.other - at.own) * size.number,
            "c": at.other + size.number,
        }[size.unit]
        # Halves go to even, and what is rounded is the total over all streets.
        before = self.wagered + self.stack - at.all_in
        return min(max(round(before + wanted) - before, least), at.all_in)


@dataclass(frozen=True)
class TexasRules(Rules):
    """On the host only. Wagers are whole numbers, even where the pot or the stack is not."""

    reaches = staticmethod(operator.gt)

    def _rounded_total(self, at: Decision, size: Size, least: int, ops: Any) -> int:
        if size.number is None or size.unit != "%":
            return int(at.total(size, least))
        # In its floating point, by which 29% of 50 is under 14.5.
        wanted = float(np.float32(float(size.number))) / 100 * (at.pot / self.chips_in_one)
        return min(at.other + math.floor(wanted + 0.5) * self.chips_in_one, at.all_in)

    def _already_committed(self) -> Fraction:
        return Fraction(self.pot, 2)

    def offered(self, at: Decision, ops: Any = SCALARS) -> list[int]:
        """A raise that is under the minimum is dropped, even if it is all-in."""
        least = at.other + max(at.other - at.own, self.min_bet)
        totals = (total - total % self.chips_in_one for total in super().offered(at))
        return [total if total >= least else 0 for total in totals]


CONVENTIONS = {"tcfr": Rules, "piosolver": PioRules, "texassolver": TexasRules}
