"""The view of a self-play run. Its places are the moves that lead to them."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.table import Table

from tcfr.runs.solution import Solution
from tcfr.runs.views import Opponent, Query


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

    def opponent(self, solution: Solution, policy: Any, game: Callable[[], Any]) -> Opponent:
        def advice(at: Any) -> tuple[dict[str, float], dict[str, float]]:
            values = policy.move_values(at)
            best = max(values.values())
            return policy.at_state(at), {move: own - best for move, own in values.items()}

        return Opponent(policy.rules, advice)
