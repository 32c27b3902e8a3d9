"""Show a self-play run. A position is named by the moves that lead to it."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import RenderableType
from rich.table import Table

from tcfr.cfr.policy import AnyPolicy
from tcfr.errors import RunError
from tcfr.form.compiled import LoadedGame
from tcfr.report.figures import literal, new_figure, save_figure
from tcfr.report.views import Opponent, Query
from tcfr.runs.solution import Solution
from tcfr.text_file import as_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NAMED_STEPS, _LEAST_STEP = 3, 0.05


@dataclass(frozen=True)
class Record:
    """A game, or its beginning.

    Attributes:
      chances: that the first player wins, before any move and after each. If the game `is_over`,
        the last is its result.
    """

    moves: tuple[str, ...]
    chances: tuple[float, ...]
    is_over: bool

    def plot(self, out: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the chances, and name the moves of the greatest steps. Returns the figure."""
        figure = new_figure(7, 3.5)
        axes = figure.add_subplot(xlabel="moves played", ylabel="first player's chance")
        axes.set(ylim=(-0.05, 1.05), xlim=(-0.5, len(self.moves) + 1))
        axes.locator_params("x", integer=True)
        axes.axhline(0.5, color="0.7", linewidth=0.8)
        axes.plot(range(len(self.chances)), self.chances, drawstyle="steps-post", zorder=3)
        steps = np.abs(np.diff(self.chances))
        for ply in np.argsort(-steps)[:_NAMED_STEPS].tolist():
            if steps[ply] >= _LEAST_STEP:
                middle = ply + 1, np.mean(self.chances[ply : ply + 2])
                name = literal(f"move {ply + 1}: {self.moves[ply]}")
                axes.annotate(name, middle, (-4, 0), textcoords="offset points", ha="right")
        if out is not None:
            save_figure(figure, as_path(out, RunError))
        return figure


class BoardView:
    def records(self, solution: Solution, query: Query) -> Iterator[dict[str, Any]]:
        values = solution.policy.move_values(query.where or ())
        for move in sorted(values, key=values.get, reverse=True):
            yield {"move": move, "chance": values[move]}

    def show(self, solution: Solution, query: Query) -> Sequence[RenderableType]:
        table = Table("move", "the mover's chance after it", box=None, pad_edge=False)
        for record in list(self.records(solution, query))[: query.limit]:
            table.add_row(record["move"], f"{record['chance']:.3f}")
        return [table]

    def left_out(self, solution: Solution, query: Query) -> str | None:
        return None if query.where else "These are the first moves. Name moves for other positions."

    def draw(self, solution: Solution, query: Query, path: Path) -> None:
        policy = solution.policy
        (policy.review(query.where) if query.where else policy.play()).plot(path)

    def opponent(
        self, solution: Solution, policy: AnyPolicy, game: Callable[[], LoadedGame]
    ) -> Opponent:
        def advice(at: Any) -> tuple[dict[str, float], dict[str, float]]:
            values = policy.move_values(at)
            best = max(values.values())
            return policy.at_state(at), {move: value - best for move, value in values.items()}

        return Opponent(policy.rules, advice)
