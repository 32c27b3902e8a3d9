"""The policy at the table, which follows its run's newest checkpoint."""

import os
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from tcfr.errors import PolicyError, RunError
from tcfr.form.compiled import LoadedGame
from tcfr.runs.folder import RunFolder, load
from tcfr.runs.solution import Solution, headline
from tcfr.runs.views import Opponent, view_for
from tcfr.sampling.policy import check_one_thinks, policy_of, saved_game


class Edition(NamedTuple):
    """One checkpoint's policy."""

    opponent: Opponent
    title: str
    caption: str


class Bot:
    """A run's policy.

    Args:
      game: by default the one that the run names.
      row, setting: which solution of a batch or a sweep.
      network: a deep run's own module.
      seconds: that an agent may think about a decision.
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        game: LoadedGame | None = None,
        row: int | None = None,
        setting: int | None = None,
        network: str | None = None,
        seconds: float | None = None,
    ) -> None:
        self._folder, self._wanted = RunFolder(run), (row, setting)
        self._options = network, seconds
        self._steps = self._folder.steps()
        solution = self._solution()
        check_one_thinks([solution], seconds)
        table, advice = solution.config["game"], "Name it, or its config, with --game."
        self._game = cache(lambda: game or saved_game(table, advice))
        self._edition = self._edition_of(solution)

    def _solution(self) -> Solution:
        loaded = load(self._folder.path)
        matching: list[Solution] = [
            each
            for each in (loaded if isinstance(loaded, list) else [loaded])
            if all(
                wanted in (None, own)
                for wanted, own in zip(self._wanted, (each.row, each.setting_index), strict=True)
            )
        ]
        if len(matching) != 1:
            raise RunError(
                f"{len(matching):,} solutions of {self._folder.path} fit. Choose one with --row "
                "and --setting, which count from 0."
            )
        return matching[0]

    def _edition_of(self, solution: Solution) -> Edition:
        def game() -> LoadedGame:
            about = {"game": solution.config["game"], "game_hash": solution.game_hash}
            return self._game().check_is_game_of(about)

        policy = policy_of(solution, *self._options)
        opponent = view_for(policy.family).opponent(solution, policy, game)
        measure, figure = headline(solution)
        caption = f"iteration {solution.iterations:,}, {measure.replace('_', ' ')} {figure:.3g}"
        return Edition(opponent, str(solution.config["game"]["name"]), caption)

    def newest(self) -> Edition:
        """One that cannot be read leaves the one before in play, and is tried again."""
        if (steps := self._folder.steps())[-1:] != self._steps[-1:]:
            with suppress(RunError, PolicyError):
                self._edition = self._edition_of(self._solution())
                self._steps = steps
        return self._edition
