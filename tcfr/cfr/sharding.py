"""How a solver's arrays are spread over devices, and moved to and from them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from tcfr.cfr import hosts
from tcfr.cfr.iteration import State
from tcfr.form.rows import map_leaves
from tcfr.form.stage import GameArrays

AXIS = "devices"
WHOLE: Any = PartitionSpec()  # type: ignore[no-untyped-call]
SPLIT: Any = PartitionSpec(AXIS)  # type: ignore[no-untyped-call]


@cache
def mesh_of(devices: tuple[Any, ...]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))


def splitting_the_last(function: Any, mesh: Mesh | None, arguments: int) -> Any:
    """`function`, with its last argument and its result shared out along their first axis."""
    if mesh is None:
        return function
    specs = *[WHOLE] * (arguments - 1), SPLIT
    return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=SPLIT, check_vma=False)


def placed_for_splitting(devices: tuple[Any, ...], *arguments: Any) -> tuple[Any, ...]:
    """The arguments of such a function, on `devices` of this process."""
    whole, split = (
        NamedSharding(mesh_of(devices), spec) if devices[1:] else devices[0]
        for spec in (WHOLE, SPLIT)
    )
    return *jax.device_put(arguments[:-1], whole), jax.device_put(arguments[-1], split)


def every(spec: Any, tree: Any) -> Any:
    return map_leaves(lambda _: spec, tree)


def by_board(tree: Any) -> Any:
    """Specs that split the last stage's outcomes, for a game, a state or a profile.

    That stage is nearly all of the work and memory. Each device repeats the stages before it.
    """
    if isinstance(tree, State):
        return State(WHOLE, *(kind and by_board(kind) for kind in tree[1:]))
    if isinstance(tree, tuple) and not isinstance(tree, GameArrays):
        # A table of buckets has no axis of outcomes.
        return tuple(
            (*every(WHOLE, own[:-1]), SPLIT if own[-1].ndim > 2 else WHOLE) for own in tree
        )
    specs = every(WHOLE, tree)
    if not isinstance(tree, GameArrays):
        return specs
    last = specs.stages[-1]
    last = last._replace(
        outcomes=every(SPLIT, last.outcomes),
        deal=replace(last.deal, parent=SPLIT, symmetry=every(SPLIT, last.deal.symmetry)),
        locks=last.locks and tuple(locks._replace(choice=SPLIT) for locks in last.locks),
        twins=every(SPLIT, last.twins),
        buckets=every(SPLIT, last.buckets),
    )
    return specs._replace(stages=(*specs.stages[:-1], last))


def own_boards(game: GameArrays) -> GameArrays:
    """Inside `shard_map`: the game as one device plays its share of the last stage."""
    last = game.stages[-1]
    assert last.deal is not None
    share = len(last.deal.parent)
    count = jnp.clip(last.deal.count - lax.axis_index(AXIS) * share, 0, share)
    last = last._replace(deal=replace(last.deal, count=count, axis=AXIS))
    return game._replace(stages=(*game.stages[:-1], last))


def put(array: Any, spec: Any, devices: tuple[Any, ...]) -> Any:
    """A copy of a host array on `devices`. Every process must hold the same array."""
    if len(devices) == 1:
        return jax.device_put(array, devices[0], may_alias=False)
    sharding = NamedSharding(mesh_of(devices), spec)
    places = sharding.addressable_devices_indices_map(array.shape)
    parts = jax.device_put([array[index] for index in places.values()], [*places], may_alias=False)
    return jax.make_array_from_single_device_arrays(array.shape, sharding, parts)


def put_each(trees: Sequence[Any], devices: tuple[Any, ...]) -> Any:
    """A tree for each device, on a leading axis if there are several. The last serves the rest."""
    if len(devices) == 1:
        return put(trees[0], None, devices)
    sharding, last = NamedSharding(mesh_of(devices), SPLIT), len(trees) - 1

    def spread(*leaves: Any) -> Any:
        parts = [
            jax.device_put(np.asarray(leaves[min(place, last)])[None], device, may_alias=False)
            for place, device in enumerate(devices)
            if device in sharding.addressable_devices
        ]
        shape = len(devices), *parts[0].shape[1:]
        return jax.make_array_from_single_device_arrays(shape, sharding, parts)

    return map_leaves(spread, *trees)


def on_each_device(function: Any, mesh: Any) -> Any:
    """`function`, for arguments from `put_each`."""

    def own(*arguments: Any) -> Any:
        results = function(*map_leaves(lambda leaf: leaf[0], arguments))
        return map_leaves(lambda leaf: leaf[None], results)

    return jax.shard_map(own, mesh=mesh, in_specs=SPLIT, out_specs=SPLIT, check_vma=False)


def first_part(devices: tuple[Any, ...], array: Any) -> Any:
    """On the host, a result of such a function that is alike on all `devices`."""
    return np.asarray(array.addressable_data(0))[0] if devices[1:] else np.asarray(array)


def fetched(array: Any) -> Any:
    """The whole of `array` on this host. From one CPU device it is a view, not a copy."""
    with hosts.watched():
        whole = array.is_fully_addressable or array.is_fully_replicated
        return np.asarray(array) if whole else hosts.gathered(array)
