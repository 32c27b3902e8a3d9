"""A compiled game as the host holds it."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

import jax
from numpy.typing import DTypeLike, NDArray

from tcfr.errors import GameError, PolicyError, TcfrError
from tcfr.form.layout import Floats, Sizes
from tcfr.form.names import HostTables, Names
from tcfr.form.stage import GameArrays

# A table's shape for each player, and for each of their stages.
Shapes: TypeAlias = tuple[tuple[tuple[int, ...], ...], ...]


class LoadedGame(ABC):
    """A checked game, of any size."""

    num_players: int
    constant_sum: bool
    largest_payoff: float
    # Set by `open_game`: the `[game]` table that loads this game, and how long that took.
    source: Mapping[str, Any] = {"name": "game"}
    build_seconds: float = 0.0

    deal_chance: float = 1.0  # that the players' lanes, drawn apart, can occur together
    default_variant: Mapping[str, Any] = {"name": "dcfr"}  # and any exponents
    payoff_limits: tuple[float, float] | None = None  # where they narrow a match's interval
    pot: float | None = None  # what a target in percent is a percentage of

    @property
    def payoff_scale(self) -> float:
        """The most that the numbers in a best response come to, which bounds its rounding."""
        return self.largest_payoff

    @property
    def typical_payoff(self) -> float:
        """The same without outliers, such as a huge penalty that nobody incurs."""
        return self.pot or self.payoff_scale

    @property
    def name(self) -> str:
        return str(self.source["name"])

    @property
    def has_exploitability(self) -> bool:
        """Whether NashConv / 2 bounds the distance from the game's value."""
        return self.num_players == 2 and self.constant_sum

    @property
    @abstractmethod
    def content_hash(self) -> str:
        """Identifies the rules, payoffs and names, whatever the layout."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """What `tcfr info` says about the game's size."""

    def about(self) -> dict[str, Any]:
        """What a policy keeps of its game, where it does not keep the names."""
        return {"game": self.source, "game_hash": self.content_hash, "players": self.num_players}

    def check_is_game_of(self, about: Mapping[str, Any]) -> Self:
        if self.content_hash != about["game_hash"]:
            raise PolicyError(
                f"This policy was learnt on {about['game']['name']}, whose rules are not those of "
                f"the {self.name} that is given."
            )
        return self

    def refusal(self) -> TcfrError:
        """Why the exact solver cannot take this game, unless it is a `CompiledGame`."""
        return GameError(f"{self.name} cannot be solved exactly.")

    def shelve(self) -> None:  # noqa: B027
        """Take as little memory as can be, until the game is next used."""

    def __repr__(self) -> str:
        return f"<tcfr game {self.name!r}, {self.num_players} players>"


class CompiledGame(LoadedGame):
    """What `tcfr.load_game` returns: a game that is ready to be laid out for the exact solver."""

    names: Names
    offsets: Floats  # [N] `GameArrays.offsets` in full precision
    num_stages: int = 1
    has_lanes: bool = False
    how_to_shrink: str = "Choose smaller parameters"

    @abstractmethod
    def sizes(self, platform: str) -> Sizes:
        """The least that this game can be padded to, tiled to suit `platform`."""

    def standard_sizes(self, sizes: Sizes, platform: str) -> Sizes:
        """`sizes`, grown to what many games like this one share, so that one program serves all."""
        return sizes

    def in_larger_chunks(self, sizes: Sizes) -> Sizes:
        """`sizes`, with an accelerator working on twice as many outcomes at once, if it can."""
        return sizes

    def last_outcomes(self, sizes: Sizes) -> int:
        """How many outcomes the last stage has, for devices to share."""
        return 1

    def divided(self, sizes: Sizes, parts: int) -> Sizes:
        """`sizes`, with the last stage's outcomes padded to `parts` equal runs of whole chunks."""
        return sizes

    @property
    @abstractmethod
    def structure(self) -> tuple[Any, ...]:
        """Equal for two games if and only if both can be padded to one shape."""

    @abstractmethod
    def table_shapes(self, sizes: Sizes | None = None) -> Shapes:
        """The shapes of the regret tables: padded to `sizes`, or else canonical."""

    @abstractmethod
    def data_bytes(self, sizes: Sizes, itemsize: int, settings: int = 1) -> int:
        """About how much memory the arrays and a pass over them take, regret tables aside."""

    @abstractmethod
    def lay_out(self, sizes: Sizes, dtype: DTypeLike) -> GameArrays:
        """The game padded to `sizes`, as NumPy arrays."""

    def without_isomorphism(self) -> "CompiledGame":
        """The same game, with table entries of its own for every infoset."""
        return self

    def details(self, averages: HostTables) -> dict[str, Any]:
        """What a solution reports for this family of games, beyond values and gains."""
        return {}

    def arrays(self, dtype: DTypeLike = "float32") -> GameArrays:
        """The pytree that the pure functions take."""
        return self.lay_out(self.sizes(jax.default_backend()), dtype)


def digest(description: Any, *arrays: NDArray[Any]) -> str:
    """A hash of JSON data and arrays that does not depend on integer widths or byte order."""
    hasher = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for array in arrays:
        hasher.update(str(array.shape).encode())
        # Adding zero turns -0.0 into 0.0.
        hasher.update((array + 0).astype("<f8" if array.dtype.kind == "f" else "<i8").tobytes())
    return hasher.hexdigest()
