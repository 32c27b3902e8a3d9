"""The view of a game that is known by its simulator alone."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from tcfr.runs.general_view import GeneralView
from tcfr.runs.solution import Solution
from tcfr.runs.views import Opponent, Query
from tcfr.sampling.simulation import simulation_of
from tcfr.sampling.stepping import Stepped


class SimulatedView(GeneralView):
    """Lists the infoset that is asked for, or else the simulator's openings."""

    def chosen(self, solution: Solution, query: Query) -> list[tuple[int, str]]:
        policy = solution.policy
        if query.where is not None:
            return [
                (policy.mover(query.where) if query.player is None else query.player, query.where)
            ]
        openings = [(policy.mover(name), name) for name in policy.openings()]
        return [(player, name) for player, name in openings if query.player in (None, player)]

    def show(self, solution: Solution, query: Query) -> Sequence[RenderableType]:
        if query.where is None and not solution.policy.openings():
            return [Text("Its infosets are not listed by name. See `tcfr export --all`.", "dim")]
        unmet = query.where is not None and not solution.policy.has_learnt(query.where)
        note = Text("Nothing was learnt at this infoset, so its play is uniform.", "dim")
        return [*super().show(solution, query), *[note] * unmet]

    def records(self, solution: Solution, query: Query) -> Iterator[dict[str, Any]]:
        if query.where is not None or query.limit is not None:
            yield from super().records(solution, query)
            return
        for key, weights in solution.policy.rows():
            for action, share in enumerate((weights / weights.sum()).tolist()):
                if share:
                    yield {"key": f"0x{key}", "action": action, "probability": share}

    def opponent(self, solution: Solution, policy: Any, game: Callable[[], Any]) -> Opponent:
        loaded = game()
        return Opponent(Stepped(simulation_of(loaded)), lambda at: policy.advice(at.state, loaded))

    def left_out(self, solution: Solution, query: Query) -> str | None:
        if query.where is None and query.limit is not None:
            return "Only the openings are listed. --all gives every infoset that was met, by key."
        return None
