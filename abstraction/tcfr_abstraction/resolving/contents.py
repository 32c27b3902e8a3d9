"""What a solution of the method `resolve` holds, and its policies."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tcfr.cfr.policy import AnyPolicy, Policy
from tcfr.deep.contents import DeepContents
from tcfr.deep.stored import check_network_given
from tcfr.errors import ConfigError, PolicyError, suggest
from tcfr.form.compiled import LoadedGame
from tcfr.form.layout import Floats
from tcfr.form.loading import load_game
from tcfr.runs.contents import NamedTables, Packed
from tcfr_abstraction.hands.seated import SeatedPolicy
from tcfr_abstraction.hands.table import HandsGame
from tcfr_abstraction.resolving.agent import Resolver, Seat
from tcfr_abstraction.resolving.pipeline import functions_of, stacks_of
from tcfr_abstraction.resolving.poker import holdem_lanes
from tcfr_abstraction.resolving.settings import ResolveSettings
from tcfr_abstraction.resolving.setup import Setup, setup_for
from tcfr_abstraction.resolving.tabulation import tabulated
from tcfr_games.holdem.cards import NUM_HANDS, Cards

_PLAYING_KEYS = ("resolve_iterations", "resolve_boards")


class _WholeDeckSeat(NamedTuple):
    """A `Seat` that answers for all 1,326 hands, whatever the deck."""

    seat: Seat
    lanes: Any

    def strategy(self) -> dict[str, Floats]:
        own = self.seat.strategy().items()
        return {action: np.bincount(self.lanes, shares, NUM_HANDS) for action, shares in own}  # type: ignore[misc]

    def after(self, event: str | Cards) -> "_WholeDeckSeat":
        return self._replace(seat=self.seat.after(event))


class ResolvingAgent:
    solves = True

    def __init__(self, setup: Setup, functions: Mapping[int, Any]) -> None:
        self.resolver = Resolver(setup, functions)
        self.table = HandsGame(setup.game, setup.rules)

    def prepare(self) -> None:
        self.seated(self.resolver.setup.start.kind).strategy()

    def seated(self, seat: int) -> _WholeDeckSeat:
        lanes = holdem_lanes(self.resolver.setup.pack.deck)
        return _WholeDeckSeat(self.resolver.seated(seat), lanes)


class Networks:
    """A run's value networks, with any `changes` to its keys of play."""

    def __init__(self, contents: "ResolveContents", changes: Mapping[str, Any] = {}) -> None:
        for key in changes.keys() - set(_PLAYING_KEYS):
            raise ConfigError(f"{key} is no key of re-solving. {suggest(key, _PLAYING_KEYS)}")
        self.contents, self.changes = contents, changes
        self.trained: list[str] = contents.about["trained"]  # the streets that have learnt anything
        self._solver = ResolveSettings.checked({**contents.about["solver"], **changes})

    def changed(self, keys: Mapping[str, Any], **fields: Any) -> "Networks":
        return Networks(replace(self.contents, **fields), {**self.changes, **keys})

    def on(self, game: LoadedGame) -> tuple[Setup, dict[int, Any]]:
        """And by street, the function for the values at its start."""
        contents = self.contents
        check_network_given(contents.about, contents.network)
        setup = setup_for(game, self._solver.model_copy(update={"network": contents.network}))
        return setup, functions_of(setup, stacks_of(setup, contents.state.arrays), self.trained)


class ResolvingPolicy(SeatedPolicy):
    """For whole hands of hold'em."""

    def __init__(self, networks: Networks) -> None:
        super().__init__(networks.contents.about, networks.contents.game)
        self._networks, self.trained = networks, networks.trained

    def playing(self, **keys: Any) -> "ResolvingPolicy":
        """The same networks with other keys of play, such as `resolve_iterations=1000`."""
        return ResolvingPolicy(self._networks.changed(keys, game=self._game))

    def with_network(self, network: Any) -> "ResolvingPolicy":
        """A saved run holds no code, so one with its own flax module must be given that again."""
        return ResolvingPolicy(self._networks.changed({}, network=network))

    @cached_property
    def parts(self) -> tuple[Setup, dict[int, Any]]:
        return self._networks.on(self._simulation().game)

    @cached_property
    def agent(self) -> ResolvingAgent:
        return ResolvingAgent(*self.parts)

    def records(self) -> Iterator[dict[str, Any]]:
        raise PolicyError("A re-solving agent keeps no strategy to list. Name an infoset.")

    def __repr__(self) -> str:
        return f"<tcfr re-solving agent for {self._source['name']}>"


class TabulatedPolicy(Policy):
    """For Leduc: what the agent does at every infoset."""

    def __init__(self, named: NamedTables, networks: Networks) -> None:
        super().__init__(named.names, named.state.averages)
        self._named, self._networks = named, networks

    def playing(self, **keys: Any) -> "TabulatedPolicy":
        """Re-solves the whole game with other keys of play."""
        networks, game = self._networks.changed(keys), load_game("leduc")
        agent = Resolver(*networks.on(game))
        return TabulatedPolicy(tabulated(game, agent, self._named.state.iteration), networks)

    def with_network(self, network: Any) -> "TabulatedPolicy":
        return TabulatedPolicy(self._named, self._networks.changed({}, network=network))


@dataclass(frozen=True)
class ResolveContents(DeepContents):
    """The state's buffers are the solved examples. `named` is the agent's whole play in Leduc."""

    @cached_property
    def policy(self) -> AnyPolicy:
        networks = Networks(self)
        return TabulatedPolicy(self.named, networks) if self.named else ResolvingPolicy(networks)

    def pack(self) -> Packed:
        return super().pack()._replace(method="resolve")
