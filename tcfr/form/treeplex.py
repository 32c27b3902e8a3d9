"""One player's sequences as arrays, and the passes down and up them.

Every pass works on rows, so whatever axes follow the first one (hands) come along.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from tcfr.runtime.xla import max_rows, per_row, take_rows, traced_once


def positive_part(numbers: Array) -> Array:
    """Unlike `jnp.maximum`, it has the whole gradient at zero, where a pure strategy lies."""
    return jnp.where(numbers < 0, 0, numbers)


def shares_of(parts: Array, total: Array, otherwise: Array) -> Array:
    """`parts / total`, unless that is zero. A NaN stays one, and none enters the gradient."""
    return jnp.where(total == 0, otherwise, parts / jnp.where(total == 0, 1, total))


@dataclass(frozen=True)
class Treeplex(ABC):
    """One player's sequences, in the order of the player's own decision depth."""

    infoset: Array  # [S] each sequence's infoset; the last one for padding
    uniform: Array  # [S] one over the number of actions there; zero for padding
    num_infosets: int = field(metadata={"static": True})
    num_roots: int = field(metadata={"static": True})

    gathers: ClassVar[bool] = False  # whether this is the layout for an accelerator

    @property
    def num_sequences(self) -> int:
        return self.infoset.shape[0]

    def roots(self, rows: Array) -> Array:
        """`[V, H]` to `[R, H]`."""
        return rows[self.num_sequences : -1]

    def sequences(self, rows: Array) -> Array:
        """`[V, H]` to `[S, H]`."""
        return rows[: self.num_sequences]

    @traced_once
    def regret_matching(self, regrets: Array) -> Array:
        """Play each action in proportion to its positive regret; uniformly where none has any.

        Args:
          regrets: `[S, H]`; or any other weights, such as a sum of realisation plans.

        Returns:
          `[S, H]`, summing to one over each infoset's sequences.
        """
        positive = positive_part(regrets)
        return shares_of(positive, self.totals(positive), per_row(self.uniform, regrets))

    def unpadded(self, numbers: Array) -> Array:
        """`numbers` `[S, H]`, with zeros for padding."""
        return jnp.where(per_row(self.uniform > 0, numbers), numbers, 0)

    def with_fixed_loops(self) -> "Treeplex":
        """The same, with no loop whose length is data, which reverse mode could not follow."""
        return self

    def at_root(self, played: Array) -> Array:
        """The root's value, from `[H]`, what each hand wins in all. Here hands stand alone."""
        return played

    def maxima(self, numbers: Array) -> Array:
        """For each sequence, the greatest of the `numbers` `[S, H]` in its infoset."""
        start = jnp.full((self.num_infosets, *numbers.shape[1:]), -jnp.inf, numbers.dtype)
        return take_rows(max_rows(start, self.infoset, numbers), self.infoset)

    @abstractmethod
    def totals(self, numbers: Array) -> Array:
        """For each sequence, the sum of the `numbers` `[S, H]` in its infoset."""

    @abstractmethod
    def realisation_plan(self, strategy: Array, root_reach: Array) -> Array:
        """The down pass: the player's own probability of playing each sequence.

        Args:
          strategy: `[S, H]`.
          root_reach: `[R, H]`.

        Returns:
          `[V, H]`.
        """

    @abstractmethod
    def expected_values(self, strategy: Array, payoffs: Array) -> tuple[Array, Array]:
        """The up pass: each sequence's counterfactual value, if `strategy` is played after it.

        Args:
          strategy: `[S, H]`.
          payoffs: `[V, H]`, the value of the terminals that directly follow each sequence.

        Returns:
          The values, `[V, H]`; and for each sequence the value of its infoset, `[S, H]`.
        """

    @abstractmethod
    def best_values(self, payoffs: Array, locked: Array | None = None) -> Array:
        """The values of `expected_values`, with the best action played after each sequence.

        Args:
          payoffs: `[V, H]`.
          locked: `[S, H]`, a strategy that must be played wherever it is not negative.
        """
