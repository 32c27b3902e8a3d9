"""Write games in range form as the words that `game.h` reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tcfr.form.ranges import Outcomes, RangeForm, RangeStage

RUN = 16  # hands are padded to whole runs
_GADGETS = None, "resolve", "maxmargin"


def in_runs(hands: int) -> int:
    return -(-hands // RUN) * RUN


def entries_of(form: RangeForm) -> int:
    """Of each kind of table, for one game with no gadget."""
    return sum(
        len(stage.outcomes.parent) * tree.num_sequences * in_runs(hands.cards.shape[-2])
        for stage in form.stages
        for tree, hands in zip(stage.decisions, form.ranges, strict=True)
    )


def described(form: RangeForm, games: int = 1) -> NDArray[np.int64]:
    """`[games, words]`. Each array is its length, and then its numbers padded to whole words."""
    arrays = list(_arrays(form))
    lengths = [1 + -(-array[0].nbytes // 8) for array in arrays]
    words = np.zeros((games, sum(lengths)), np.int64)
    for start, array in zip(np.cumsum([0, *lengths]).tolist(), arrays, strict=False):
        words[:, start] = array.shape[1]
        words[:, start + 1 :].view(array.dtype)[:, : array.shape[1]] = array
    return words


def _flat(array: ArrayLike, rank: int = 1, dtype: DTypeLike = np.int32) -> NDArray[Any]:
    """`[games or 1, numbers]`, from an array that has `rank` axes for each game."""
    array = np.asarray(array, dtype)
    return array.reshape(len(array) if array.ndim > rank else 1, -1)


def _arrays(form: RangeForm) -> Iterator[NDArray[Any]]:
    yield _flat(len(form.ranges[0].permutations))
    for cards, weights, met, permutations in form.ranges:
        yield _flat(permutations.shape[1])
        yield _flat(cards, 2, np.int16)
        yield from (_flat(numbers, 1, float) for numbers in (weights, met))
        yield _flat(permutations, 2, np.int16)
    yield _flat(len(form.stages))
    for stage in form.stages:
        yield from _tree(stage)
        yield from _outcomes(stage.outcomes)
    yield _flat(form.is_zero_sum)
    yield _flat(_GADGETS.index(form.gadget))
    yield _flat(form.fees, 1, float)


def _tree(stage: RangeStage) -> Iterator[NDArray[Any]]:
    for player, tree in enumerate(stage.decisions):
        yield _flat(tree.num_actions)
        for sequences in (tree.parent, stage.exits[:, player], stage.terminals[:, player]):
            yield _flat(np.where(sequences < 0, tree.num_sequences - 1 - sequences, sequences))
    yield _flat(stage.amounts, 2, float)


def _outcomes(outcomes: Outcomes) -> Iterator[NDArray[Any]]:
    yield from (_flat(outcomes.chance, 1, float), _flat(outcomes.parent))
    yield from (_flat(outcomes.dealt, 2), _flat(outcomes.images, 2))
    patterns = len(outcomes.locks[0]) if outcomes.locks else 0
    boards, places = outcomes.places[0].shape[-2], max(each.max() for each in outcomes.places) + 1
    yield from map(_flat, (boards, patterns, places, bool(outcomes.classes)))
    yield from (_flat(outcomes.board), _flat(outcomes.lock))
    for player in (0, 1):
        yield _flat(outcomes.places[player], 2, np.int16)
        yield _flat(outcomes.classes and outcomes.classes[player], 2, np.int16)
        yield _flat(outcomes.locks and outcomes.locks[player], 3, float)
