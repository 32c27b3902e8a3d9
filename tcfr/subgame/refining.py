"""Re-solve a game's subgames, and put the results into its blueprint."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tcfr.cfr.hardware import Hardware, find_hardware
from tcfr.cfr.policy import Policy, game_and_policy
from tcfr.cfr.variants import Variant
from tcfr.errors import ConfigError, GameError, PolicyError, whole_number
from tcfr.form.compiled import CompiledGame
from tcfr.form.loading import load_game
from tcfr.form.names import HostTables
from tcfr.game.registry import for_family
from tcfr.runs.settings import SolverSettings
from tcfr.subgame.batch import solve_all
from tcfr.subgame.gadgets import ALTERNATIVES, GADGETS, Gadget, Split, gadget_game, one_of


class Resolved(NamedTuple):
    """One subgame, re-solved for one player.

    Attributes:
      margin: for Maxmargin, the least by which the opponent's best response in the subgame falls
        short of their alternative, at any root. Otherwise None.
      exploitability: the solver's own error, in the gadget game.
    """

    name: str
    player: int
    iterations: int
    exploitability: float
    margin: float | None


@dataclass(frozen=True, eq=False)
class Refinement:
    """A policy for the full game, and the subgames in which it is not the blueprint."""

    policy: Policy
    subgames: tuple[Resolved, ...]

    def __repr__(self) -> str:
        return f"<tcfr refinement of {len(self.subgames):,} subgames>"


def split_of(game: CompiledGame, street: Any = None, at: Any = None) -> Split:
    if not game.has_exploitability:
        raise GameError(
            f"Subgame solving needs a two-player constant-sum game, and {game.name} is not one."
        )
    if at is not None:
        at = list(at) if isinstance(at, Iterable) and not isinstance(at, str) else [at]
        if street is not None or not all(isinstance(name, str) for name in at):
            raise ConfigError("Choose subgames by street, or by a name or a list of names in at.")
    split: Split = for_family("subgames", game.names.family)(game, street, at)
    return split


def public_states(game: Any, *, street: int | str | None = None) -> list[str]:
    """The names of the subgames that `refine` would solve."""
    return list(split_of(load_game(game), street).names)


def refine(
    game: Any,
    blueprint: Any,
    method: str = "reach_maxmargin",
    *,
    player: int | None = None,
    alternatives: str | Mapping[str, float] = "best_response",
    street: int | str | None = None,
    at: str | Sequence[str] | None = None,
    variant: Variant | str | None = None,
    iterations: int | None = None,
    target: float | str | None = None,
    dtype: DTypeLike = "float32",
) -> Refinement:
    """Re-solve subgames of a two-player constant-sum game, all in one batch.

    Args:
      blueprint: anything that `tcfr.evaluate` takes.
      method: `unsafe`, `resolve`, `maxmargin`, `reach_resolve` or `reach_maxmargin`.
      player: whose strategy to refine. By default each one's, against the same blueprint.
      alternatives: what the opponent may have in the place of entering. `best_response` to the
        blueprint, which is safe; `estimates`, if they too play the blueprint; or a payoff for
        each of their last infosets before the subgames.
      street: the subgames begin at this public deal; by default the last. In a game with none
        they begin after the first move.
      at: or else these subgames: an infoset at the top of each, or in hold'em a line.
      variant, iterations, target, dtype: for each gadget, as in `tcfr.solve`.
    """
    compiled = load_game(game)
    gadget = GADGETS[one_of("method", method, GADGETS)]
    if not isinstance(alternatives, Mapping):
        alternatives = one_of("alternatives", alternatives, ALTERNATIVES)
    goal = {"iterations": iterations, "target": target, "dtype": dtype}
    solver = SolverSettings.checked({"variant": variant, **goal})
    solver.target_for(compiled)
    compiled.check_precision(solver.dtype)
    compiled, blueprint = game_and_policy(compiled, blueprint)
    split, weights = split_of(compiled, street, at), blueprint.weights
    if not split.names:
        raise GameError(f"{compiled.name} has no subgame there in which anybody decides.")
    heroes = (0, 1) if player is None else (whole_number("player", player, 0, 1, PolicyError),)
    tables, found = refined(split, weights, heroes, gadget, alternatives, solver, find_hardware())
    return Refinement(Policy(compiled.names, tables), found)


def refined(
    split: Split,
    weights: HostTables,
    heroes: Sequence[int],
    gadget: Gadget,
    alternatives: str | Mapping[str, float],
    solver: SolverSettings,
    hardware: Hardware,
) -> tuple[HostTables, tuple[Resolved, ...]]:
    blueprint = split.start(weights)
    given = alternatives if isinstance(alternatives, Mapping) else None
    tasks = [
        (hero, entrance, game)
        for hero in heroes
        for entrance in split.entrances(blueprint, hero, alternatives != "estimates", solver.dtype)
        if (game := gadget_game(entrance, gadget, given)) is not None
    ]
    tables, found = tuple(tuple(map(np.copy, own)) for own in blueprint), {}
    for solved in solve_all([game for _, _, game in tasks], solver, hardware):
        (hero, entrance, game), result = tasks[solved.number], solved.evaluation
        entrance.store(game, solved.averages, tables[hero])
        assert result.gains is not None
        margin = -result.values[1] - result.gains[1] if gadget.kind == "maxmargin" else None
        figures = solved.iterations, sum(result.gains) / 2, margin
        found[solved.number] = Resolved(entrance.name, hero, *figures)
    return split.finish(tables), tuple(found[number] for number in range(len(tasks)))
