"""The Malmuth-Harville model, by listing every order of finishing."""

from itertools import permutations

import numpy as np


def prizes(stacks, payouts, before=None):
    """Players with no chips come last, by their stacks `before`, and share equal places."""
    paid, won = [*payouts, *[0] * len(stacks)], np.zeros(len(stacks))
    alive = [player for player, chips in enumerate(stacks) if chips > 0]
    for order in permutations(alive):
        chips = np.take(stacks, order)
        won[list(order)] += np.prod(chips / chips[::-1].cumsum()[::-1]) * np.array(
            paid[: len(order)]
        )
    out = [player for player in range(len(stacks)) if player not in alive]
    orders = [o for o in permutations(out) if not o[1:] or (np.diff(np.take(before, o)) <= 0).all()]
    for order in orders:
        won[list(order)] += np.array(paid[len(alive) : len(stacks)]) / len(orders)
    return won
