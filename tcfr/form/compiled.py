"""A compiled game as the host holds it."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, Self, TypeAlias

import jax
import numpy as np
from numpy.typing import DTypeLike, NDArray
from typing_extensions import TypeVar

from tcfr.errors import GameError, PolicyError, TcfrError
from tcfr.form.layout import Floats, Sizes
from tcfr.form.names import HostTables, Names
from tcfr.form.stage import GameArrays

# A table's shape for each player, and for each of their stages.
Shapes: TypeAlias = tuple[tuple[tuple[int, ...], ...], ...]
SizesT = TypeVar("SizesT", bound=Sizes, default=Any)


class LoadedGame(ABC):
    """A checked game, of any size."""

    num_players: int
    constant_sum: bool
    largest_payoff: float
    # Set by `open_game`: the `[game]` table that loads this game, and how long that took.
    source: Mapping[str, Any] = {"name": "game"}
    build_seconds: float = 0.0

    default_variant: Mapping[str, Any] = {"name": "dcfr"}  # and any exponents
    payoff_limits: tuple[float, float] | None = None  # where they narrow a match's interval
    percent_base: float | None = None  # the payoff that a target in percent is a share of

    @property
    def payoff_scale(self) -> float:
        """The most that the numbers in a best response come to, which bounds its rounding."""
        return self.largest_payoff

    @property
    def typical_payoff(self) -> float:
        """The same without outliers, such as a huge penalty that nobody incurs."""
        return self.percent_base or self.payoff_scale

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

    def check_precision(self, dtype: str) -> None:
        """Refuse payoffs whose sums would overflow `dtype`, or that would vanish in it."""
        least, most = solvable_range(dtype)
        if self.largest_payoff and not least < self.largest_payoff < most:
            other = " or use dtype float64" if dtype == "float32" else ""
            raise GameError(
                f"The largest payoff, {self.largest_payoff:.3g}, is out of the range that {dtype} "
                f"can solve in. Rescale the payoffs{other}."
            )

    def relative_figures(self, exploitability: float | None) -> dict[str, Any]:
        """For a solution's details: its exploitability in the units that its players quote."""
        return {}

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


class CompiledGame(LoadedGame, Generic[SizesT]):
    """What `tcfr.load_game` returns: a game that is ready to be laid out for the exact solver."""

    names: Names
    offsets: Floats  # [N] `GameArrays.offsets` in full precision
    num_stages: int = 1
    has_lanes: bool = False
    how_to_shrink: str = "Choose smaller parameters"

    @abstractmethod
    def sizes(self, platform: str) -> SizesT:
        """The least that this game can be padded to, tiled to suit `platform`."""

    def standard_sizes(self, sizes: SizesT, platform: str) -> SizesT:
        """`sizes`, grown to what many games like this one share, so that one program serves all."""
        return sizes

    def in_larger_chunks(self, sizes: SizesT) -> SizesT:
        """`sizes`, with an accelerator working on twice as many outcomes at once, if it can."""
        return sizes

    def last_outcomes(self, sizes: SizesT) -> int:
        """How many outcomes the last stage has, for devices to share."""
        return 1

    def divided(self, sizes: SizesT, parts: int) -> SizesT:
        """`sizes`, with the last stage's outcomes padded to `parts` equal runs of whole chunks."""
        return sizes

    @property
    @abstractmethod
    def structure(self) -> tuple[Any, ...]:
        """Equal for two games if and only if both can be padded to one shape."""

    @abstractmethod
    def table_shapes(self, sizes: SizesT | None = None) -> Shapes:
        """The shapes of the regret tables: padded to `sizes`, or else canonical."""

    @abstractmethod
    def data_bytes(self, sizes: SizesT, itemsize: int, settings: int = 1) -> int:
        """About how much memory the arrays and a pass over them take, regret tables aside."""

    @abstractmethod
    def lay_out(self, sizes: SizesT, dtype: DTypeLike) -> GameArrays:
        """The game padded to `sizes`, as NumPy arrays."""

    def without_isomorphism(self) -> "CompiledGame[SizesT]":
        """The same game, with table entries of its own for every infoset."""
        return self

    def details(self, averages: HostTables) -> dict[str, Any]:
        """What a solution reports for this family of games, beyond values and gains."""
        return {}

    def arrays(self, dtype: DTypeLike = "float32") -> GameArrays:
        """The pytree that the pure functions take."""
        return self.lay_out(self.sizes(jax.default_backend()), dtype)


def solvable_range(dtype: str) -> tuple[float, float]:
    return float(np.finfo(dtype).tiny) * 1e10, float(np.finfo(dtype).max) / 1e10


def digest(description: Any, *arrays: NDArray[Any]) -> str:
    """A hash of JSON data and arrays that does not depend on integer widths or byte order."""
    hasher = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for array in arrays:
        hasher.update(str(array.shape).encode())
        # Adding zero turns -0.0 into 0.0.
        hasher.update((array + 0).astype("<f8" if array.dtype.kind == "f" else "<i8").tobytes())
    return hasher.hexdigest()
