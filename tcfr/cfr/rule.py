"""A regret minimiser as a compiled program has it: its code, and its numbers as arrays."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr
from jax.interpreters.partial_eval import dce_jaxpr
from numpy.typing import DTypeLike

from tcfr.cfr.compression import average_factors, dither_at, is_compressed, narrowed, widened
from tcfr.cfr.feedback import Feedback, Infosets
from tcfr.errors import ConfigError, TcfrError, cause_of
from tcfr.fingerprint import cached_for_request, hash_jaxprs, trace
from tcfr.form.decisions import DecisionTree, lay_out_treeplex, tiled_sizes
from tcfr.form.treeplex import Treeplex
from tcfr.runtime.xla import PyTree, denoised, map_leaves, materialise, traced_once

# Infosets side by side, on which a rule is traced and tried.
TRIAL_TREE = DecisionTree.in_canonical_order([2, 3, 1, 4], [-1] * 4, [0] * 4)[0]
_PREDICTIVE = "regrets", "predictions"


class RegretTables(NamedTuple):
    """What one player has learnt in one stage. Each array is `[K, S, H]`."""

    regrets: PyTree  # the rule's state: one array, or a dict of them
    averages: Array | None = None  # the weighted sum of realisation plans
    predictions: Array | None = None  # where the state is just `regrets` and `predictions`
    residuals: Array | None = None  # what rounding has left out of `averages`

    @property
    def weights(self) -> PyTree:
        """All that the current strategy is made from."""
        return self.regrets, self.predictions


class Signature(NamedTuple):
    """What tracing shows of a rule."""

    structure: Any  # of its state
    names: tuple[str, ...]  # of the arrays in that; "" for a lone one
    reads: frozenset[str]  # the fields of the feedback that it uses
    trace: str = ""  # a hash of what its iterations compute
    warm_start_trace: str = ""
    is_random: bool = False  # whether it adds noise, which parts actions that tie

    def packed(self, state: PyTree) -> tuple[PyTree, Any]:
        """`state` as the `regrets` and `predictions` of `RegretTables`, which need no code."""
        named = dict(zip(self.names, jax.tree.leaves(state), strict=True))
        if named.keys() == set(_PREDICTIVE):
            return named["regrets"], named["predictions"]
        return named.get("", named), None

    def unpacked(self, regrets: PyTree, predictions: Array | None) -> PyTree:
        if predictions is not None:
            regrets = dict(zip(_PREDICTIVE, (regrets, predictions), strict=True))
        leaves = [regrets[name] for name in self.names] if isinstance(regrets, dict) else [regrets]
        return jax.tree.unflatten(self.structure, leaves)


@dataclass(frozen=True, eq=False)
class RuleCode:
    """The part of a rule that decides the program. Rules with equal code share one.

    A class that reads a global is other code once that global has changed.

    Attributes:
      fixed: the attributes that are not traced.
      traced: the names of those that are.
      is_regret_matching: whether this is the code that all the variants of `Variant` share. It
        needs only the regrets, at any scale, and removes their rounding itself.
    """

    kind: Any
    fixed: tuple[tuple[str, Any], ...]
    traced: tuple[str, ...]
    is_regret_matching: bool = False

    def minimizer(self, numbers: Mapping[str, Any]) -> Any:
        """An instance with these numbers. Its `__init__` is not run, since they are traced."""
        instance = object.__new__(self.kind)
        for name, value in (*self.fixed, *numbers.items()):
            object.__setattr__(instance, name, value)
        return instance

    @property
    def definition(self) -> tuple[Any, ...]:
        return self.kind, self.fixed, self.traced, self.is_regret_matching

    @cached_property
    def signature(self) -> Signature:
        is_tcfrs = self.kind.__module__.startswith("tcfr.")
        return (_fixed_signature if is_tcfrs else _current_signature)(*self.definition)

    def __hash__(self) -> int:
        return hash((self.definition, self.signature))

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, RuleCode) and self.definition == other.definition
        return self is other or (is_alike and self.signature == cast(RuleCode, other).signature)

    def weights_of(self, numbers: Mapping[str, Array], infosets: Infosets) -> tuple[PyTree, Any]:
        """The first state, packed."""
        state = self.minimizer(numbers).init(infosets)
        return self.signature.packed(map_leaves(lambda leaf: infosets.zeros() + leaf, state))

    def strategy(self, numbers: Mapping[str, Array], treeplex: Treeplex, weights: PyTree) -> Array:
        weights = map_leaves(widened, weights)
        like, state = jax.tree.leaves(weights)[0], self.signature.unpacked(*weights)
        strategy = self.minimizer(numbers).strategy(state, Infosets(treeplex, like))
        return (
            strategy if self.is_regret_matching else treeplex.unpadded(strategy.astype(like.dtype))
        )

    @contextmanager
    def blamed(self, method: str) -> Iterator[None]:
        """A context that names the rule's `method` as the cause of whatever goes wrong in it."""
        try:
            yield
        except TcfrError:
            raise
        except Exception as error:
            is_traced = "Tracer" in type(error).__name__ or "Concret" in type(error).__name__
            hint = (
                " The arrays and the float fields are traced by JAX: use jax.numpy, and jnp.where "
                "in the place of `if`."
            )
            raise ConfigError(
                f"{self.kind.__name__}.{method} failed: {cause_of(error)}{hint * is_traced}"
            ) from error


@cache
def trial_treeplex(dtype: DTypeLike) -> Treeplex:
    return lay_out_treeplex(TRIAL_TREE, tiled_sizes(TRIAL_TREE), dtype)


def _trace_rule(*definition: Any) -> Signature:
    """Trace each method once, and refuse one that gives the wrong shapes.

    It is traced in float64, so that every digit of its constants counts.
    """
    code = RuleCode(*definition)
    table: Any = jax.ShapeDtypeStruct((TRIAL_TREE.num_sequences, 5), jnp.float64)  # type: ignore[no-untyped-call]
    number: Any = jax.ShapeDtypeStruct((), jnp.float64)  # type: ignore[no-untyped-call]
    numbers, name = dict.fromkeys(code.traced, number), code.kind.__name__

    def traced(method: str, *arguments: PyTree) -> tuple[ClosedJaxpr, PyTree]:
        def call(arguments: PyTree, numbers: PyTree, treeplex: Treeplex) -> PyTree:
            return getattr(code.minimizer(numbers), method)(*arguments, Infosets(treeplex, table))

        with code.blamed(method), jax.enable_x64(True):
            program, result = trace(call, arguments, numbers, trial_treeplex("float64"))
        for leaf in jax.tree.leaves(result):
            if leaf.shape != table.shape or not jnp.issubdtype(leaf.dtype, jnp.floating):
                held = f"an array of {leaf.dtype}" if leaf.shape == table.shape else "another shape"
                raise ConfigError(
                    f"{name}.{method} must give arrays with a float for each action, as "
                    f"infosets.zeros() is, but it gives {held}. For a count of iterations, use "
                    "feedback.iteration; for a sum over actions, infosets.sum."
                )
        return program, result

    init, state = traced("init")
    paths, structure = jax.tree.flatten_with_path(state)
    if not paths:
        raise ConfigError(f"{name}.init must return at least one array, such as infosets.zeros().")
    names = tuple(jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in paths)
    if code.is_regret_matching:
        return Signature(structure, names, frozenset())
    strategy, probabilities = traced("strategy", state)
    if not jax.tree_util.all_leaves([probabilities]):
        raise ConfigError(f"{name}.strategy must return one array of probabilities.")
    feedback = Feedback(number, *[table] * 7)
    update, after = traced("update", state, feedback)
    if cast(object, jax.tree.structure(after)) != structure:
        raise ConfigError(
            f"{name}.update must return a state like init's, which is {structure}, but it returns "
            f"{jax.tree.structure(after)}."
        )
    programs, warm_start_trace = [init, strategy, update], ""
    if code.kind.bonus is not None:
        programs.append(traced("bonus", state, Feedback(number, table, plan=table))[0])
    if not code.kind.warm_start.__module__.startswith("tcfr."):
        with suppress(ConfigError):  # a solve that needs it names the fault
            warm_start_trace = hash_jaxprs(traced("warm_start", feedback)[0])
    used = dce_jaxpr(update.jaxpr, [True] * len(update.out_avals))[1][len(paths) :]
    reads = (name for name, is_used in zip(Feedback._fields, used, strict=False) if is_used)
    traces = hash_jaxprs(*programs), warm_start_trace
    return Signature(structure, names, frozenset(reads), *traces, any(map(_has_noise, programs)))


def _has_noise(program: ClosedJaxpr) -> bool:
    """Drawn by JAX, or else by NumPy while it was traced."""
    rows = (jnp.shape(constant)[:1] for constant in program.consts)
    return (TRIAL_TREE.num_sequences,) in rows or "random_bits" in str(program)


_fixed_signature = lru_cache(maxsize=256)(_trace_rule)
_current_signature = cached_for_request(_trace_rule)


class Schedule(NamedTuple):
    """The numbers for a run of L iterations. The last ones hold from then on."""

    done: Array | None  # the iterations that come before; None for none
    numbers: Array  # [L, F] in the order of `RuleCode.traced`


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rule:
    """A pytree. Its numbers are traced, so another setting needs no new program.

    For a game without hands, each may have a trailing axis of settings, which the tables then have.
    """

    numbers: dict[str, Array]
    # Not zero if all players respond to the same strategies. None means never, and saves a copy.
    simultaneous: Array | None
    head_start: Array  # the iterations that a warm start counts as, in discounts and the average
    schedule: Schedule | None  # takes the place of `numbers`
    code: RuleCode = field(metadata={"static": True})

    def numbers_at(self, iteration: Array) -> dict[str, Array]:
        if self.schedule is None:
            return self.numbers
        done, table = self.schedule
        place = jnp.maximum(iteration - 1 - (0 if done is None else done), 0)
        place = jnp.broadcast_to(place, table.shape[2:])[None, None]
        row = jnp.take_along_axis(table, place, 0, mode="clip")[0]
        return dict(zip(self.code.traced, row, strict=True))

    def strategy_after(self, updates: Array) -> Callable[[Treeplex, PyTree], Array]:
        """From a player's `RegretTables.weights` to their strategy, after so many updates."""
        return partial(self.code.strategy, self.numbers_at(updates))

    def at(self, iteration: Array, active: Array | None = None) -> "Step":
        """The rule at iteration t = `iteration`, counted from 1."""
        numbers = self.numbers_at(iteration)
        t = iteration.astype(numbers["gamma"].dtype) + self.head_start
        # 1 - ((t - 1) / t)^gamma, without the cancellation that would stall a long float32 run.
        decay = -jnp.expm1(numbers["gamma"] * jnp.log1p(-1 / jnp.maximum(t, 2)))
        decay = jnp.where(t > 1, decay, 0)
        # Stored, or XLA would compute the powers again for every entry of the tables.
        hoisted = (
            self.code.minimizer(numbers).discounts(t) if self.code.is_regret_matching else None
        )
        hoisted, decay = materialise((hoisted, decay))
        numbers = numbers if hoisted is None else numbers | {"hoisted": hoisted}
        return Step(numbers, iteration, t, decay, active, self.code)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Step:
    """A rule at one iteration: the `Learner` of a solve."""

    numbers: dict[str, Any]
    iteration: Array
    time: Array  # the iteration, with a warm start's head start
    average_decay: Array  # the share that is taken off the average before this iteration is added
    active: Array | None  # the settings that take part in this iteration; None for all
    code: RuleCode = field(metadata={"static": True})

    @property
    def reads(self) -> frozenset[str] | None:
        return None if self.code.is_regret_matching else self.code.signature.reads

    def _call(self, method: str, treeplex: Treeplex, tables: Any, feedback: Feedback) -> PyTree:
        state, like = self.code.signature.unpacked(*tables.weights), feedback.plan
        feedback = feedback._replace(iteration=self.iteration.astype(like.dtype))
        function = getattr(self.code.minimizer(self.numbers), method)
        result = function(state, feedback, Infosets(treeplex, like))
        return map_leaves(lambda leaf: leaf.astype(like.dtype), result)

    def bonus(self, treeplex: Treeplex, tables: RegretTables, play: Feedback) -> Array | None:
        if self.code.kind.bonus is None:
            return None
        return treeplex.unpadded(self._call("bonus", treeplex, tables, play))

    @traced_once
    def update(self, treeplex: Treeplex, tables: RegretTables, feedback: Feedback) -> RegretTables:
        """Add one iteration to the rule's state, and to the average strategy."""
        assert tables.averages is not None
        if not is_compressed(tables.averages):
            return self._update(treeplex, tables, feedback, self.average_decay)
        decay, weight = average_factors(self.time, self.average_decay)
        feedback = feedback._replace(plan=feedback.plan * weight)
        new = self._update(treeplex, map_leaves(widened, tables), feedback, decay)
        dither = dither_at(self.iteration)
        return map_leaves(lambda old, table: narrowed(table, old.dtype, dither), tables, new)

    def _update(
        self, treeplex: Treeplex, tables: RegretTables, feedback: Feedback, average_decay: Array
    ) -> RegretTables:
        assert tables.averages is not None

        def unless_idle(new: Array, idle: Array | int) -> Array:
            return new if self.active is None else jnp.where(self.active, new, idle)

        if not self.code.is_regret_matching:  # so that actions which tie exactly stay tied
            feedback = feedback._replace(regrets=denoised(feedback.regrets, feedback.magnitudes))
        new = self.code.signature.packed(self._call("update", treeplex, tables, feedback))
        regrets, predictions = map_leaves(unless_idle, new, tables.weights)

        change = feedback.plan - tables.averages * average_decay
        if tables.residuals is None:
            return RegretTables(regrets, tables.averages + unless_idle(change, 0), predictions)
        # Kahan's summation: a plain float32 average gets worse after about 10,000 iterations.
        change = materialise(unless_idle(change + tables.residuals, 0))
        averages = materialise(tables.averages + change)
        residuals = unless_idle(change - (averages - tables.averages), tables.residuals)
        return RegretTables(regrets, averages, predictions, residuals)
