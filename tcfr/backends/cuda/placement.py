"""Share games among devices: each device takes whole games, or some boards of every game."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tcfr.backends.cuda.layout import Piece
from tcfr.form.layout import Indices
from tcfr.form.ranges import RangeForm, cut_form


class Share(NamedTuple):
    """What one device has of a member."""

    device: int
    game: int  # among that device's
    outcomes: tuple[range, ...]  # by stage


class Placement:
    """Attributes:
    members: for each device, the members that it has all or some of.
    """

    def __init__(self) -> None:
        self.members: list[range] = []
        self._pieces: list[list[Piece]] = []
        self._outcomes: list[tuple[Indices, list[tuple[range, ...]]]] = []

    def add_device(
        self, first: int, pieces: list[Piece], outcomes: list[tuple[range, ...]]
    ) -> None:
        ends = np.cumsum([len(piece.games) for piece in pieces])
        self.members.append(range(first, first + int(ends[-1])))
        self._pieces.append(pieces)
        self._outcomes.append((ends, outcomes))

    def take_pieces(self) -> list[list[Piece]]:
        """By device. They are not kept, since their forms take much memory."""
        pieces, self._pieces = self._pieces, []
        return pieces

    def shares(self, member: int) -> list[Share]:
        shares = []
        for device, (members, (ends, outcomes)) in enumerate(
            zip(self.members, self._outcomes, strict=True)
        ):
            if member in members:
                game = member - members.start
                shares.append(Share(device, game, outcomes[np.searchsorted(ends, game, "right")]))
        return shares


def place_games(
    forms: Sequence[RangeForm],
    counts: Sequence[int],
    sizes: Sequence[int],
    devices: int,
    sharing: int,
) -> Placement:
    """Each form has its count of games, which each take about its size in bytes.

    Args:
      sharing: if over 1, so many devices each take some outcomes of every game's second stage, and
        all that follows them.
    """
    placement = Placement()
    for device in range(sharing if sharing > 1 else 0):
        seconds = (np.arange(len(form.stages[1].outcomes.parent)) for form in forms)
        cuts = list(
            map(cut_form, forms, (np.array_split(each, sharing)[device] for each in seconds))
        )
        pieces = [Piece(form, range(count)) for (form, _), count in zip(cuts, counts, strict=True)]
        kept = [tuple(range(each[0], each[-1] + 1) for each in outcomes) for _, outcomes in cuts]
        placement.add_device(0, pieces, kept)
    if sharing > 1:
        return placement
    loads, firsts = np.repeat(sizes, counts), np.cumsum([0, *counts])
    homes = ((np.cumsum(loads) - loads / 2) * devices / loads.sum()).astype(int)
    owners = np.repeat(np.arange(len(forms)), counts)
    starts = np.flatnonzero(np.diff(homes, prepend=-1) | np.diff(owners, prepend=-1)).tolist()
    for _, group in groupby(
        map(range, starts, [*starts[1:], len(loads)]), lambda run: homes[run.start]
    ):
        runs, pieces = list(group), []
        for run in runs:
            first = int(firsts[owner := owners[run.start]])
            pieces.append(Piece(forms[owner], range(run.start - first, run.stop - first)))
        outcomes = [
            tuple(range(len(s.outcomes.parent)) for s in each.form.stages) for each in pieces
        ]
        placement.add_device(runs[0].start, pieces, outcomes)
    return placement
