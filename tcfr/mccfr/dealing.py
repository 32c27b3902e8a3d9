"""Play a match in batches of deals, and keep them so that it can resume."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from rich.progress import track

from tcfr.cfr.policy import Policy
from tcfr.errors import ConfigError
from tcfr.form.compiled import digest
from tcfr.form.layout import Floats
from tcfr.mccfr.play import Strategy
from tcfr.mccfr.simulation import Simulation
from tcfr.runs.ledger import Ledger


class Match(NamedTuple):
    """Two sides, ready to play."""

    deals: int
    batch: int  # the deals that are played together
    # From the first deal's number and a count, to what the first side wins a game in each deal.
    play: Callable[[int, int], Floats]
    identity: Callable[[], Any] | None  # JSON data that tells the sides; None if it cannot resume
    is_aivat: bool = False


def identity_of(simulation: Simulation, given: object, strategy: Strategy) -> str:
    """Of a side that plays on the device. A function is known by what it traces to."""
    name = given.strip().lower() if isinstance(given, str) else ""
    arrays = jax.tree.leaves(given.weights if isinstance(given, Policy) else strategy)
    if callable(given):
        traced = jax.make_jaxpr(given)(simulation.simulator.one.initial_state())
        name, arrays = re.sub(" at 0x[0-9a-f]+", "", str(traced)), traced.consts
    return digest(name, *map(np.asarray, arrays))


def winnings(match: Match, out: str | Path | None, about: list[Any]) -> Floats:
    """`[deals]`. The file `out` gives those that it has, and takes the rest.

    Args:
      about: all else that decides a deal's result.
    """
    parts: list[Floats] = [np.zeros(0)]
    ledger = None
    if out is not None:
        if match.identity is None:
            raise ConfigError("A match in a board game is played at once, so it takes no out.")
        ledger = Ledger(out, digest([*about, match.is_aivat, match.identity()]), "match")
        parts = [ledger.resumed(won=parts[0])["won"]]
    firsts = range(len(parts[0]), match.deals, match.batch)
    is_shown = len(firsts) > 1 and sys.stderr.isatty() and sys.stdout.isatty()
    try:
        for first in track(firsts, "playing", transient=True, disable=not is_shown):
            parts.append(match.play(first, min(match.batch, match.deals - first)))
            if ledger and ledger.is_due:
                ledger.save(won=np.concatenate(parts))
    finally:
        if ledger:
            ledger.save(won=np.concatenate(parts))
    return np.concatenate(parts)[: match.deals]
