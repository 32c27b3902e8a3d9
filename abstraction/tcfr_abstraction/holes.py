"""Find the wagers that opponents make most often, and that are furthest from the tree."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tcfr.errors import ConfigError, PolicyError
from tcfr.text_file import as_path, read_text
from tcfr_abstraction.translation import Translator
from tcfr_games.holdem.betting import Betting, total_of
from tcfr_games.holdem.lines import events_of, write_line
from tcfr_games.holdem.tree import Added, betting_tree
from tcfr_games.holdem.wagers import Rules

_NOTHING = 1e-9
_MOST_CANDIDATES = 256  # at one decision: the most frequent


class Hole(NamedTuple):
    """A wager that the blueprint lacks.

    Attributes:
      line: up to and with it.
      hands: how many played wagers it is nearer to than the tree is.
      score: by how much in all. Between shares of the pot x and y, the distance is that of
        1 / (1 + x) and 1 / (1 + y), in which the pseudo-harmonic mapping is linear.
    """

    line: str
    hands: int
    score: float


def _numbered(hands: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(hands, str | os.PathLike):
        path = as_path(hands, ConfigError)
        lines = read_text(path, ConfigError).splitlines()
        return ((f"{path}, line {number}", line) for number, line in enumerate(lines, 1))
    if not isinstance(hands, Iterable):
        raise ConfigError(f"hands must be a file's path or a list of lines, not {hands!r:.80}.")
    return ((f"hands[{number}]", line) for number, line in enumerate(hands))


def _read(hands: Any, rules: Rules, start: Betting) -> Counter[tuple[str | None, Any]]:
    """How often each seat and list of events was played."""
    found, free = Counter[tuple[str | None, Any]](), replace(rules, any_amount=True)
    for where, text in _numbered(hands):
        if not isinstance(text, str):
            raise ConfigError(f"{where} must be a line such as '1: x b70 c', not {text!r:.80}.")
        parts = re.fullmatch(r"\s*(?:([01])\s*:)?([^#]*).*", text, re.DOTALL)
        assert parts is not None
        try:
            events = events_of(parts[2], free, start)
            found[parts[1], tuple((at, e if isinstance(e, str) else "/") for at, e in events)] += 1
        except PolicyError as error:
            raise ConfigError(f"{where}: {error}") from None
    return found


def _wagers(translator: Translator, hands: Any, streets: int) -> dict[int, Counter[float]]:
    """At each decision of the tree, the shares of the pot that were wagered there."""
    found: dict[int, Counter[float]] = defaultdict(Counter)
    for (seat, events), times in hands.items():
        node = 0
        for state, event in events:
            if event == "/":
                (node,) = translator.dealt({node: 1})
                continue
            counts = seat in (None, str(state.kind)) and state.stage < streets
            if counts and total_of(event) and translator.states[node].kind == state.kind:
                found[node][translator.share(state, event)] += times
            node = max(translator.mapped(node, state, event), key=lambda pair: pair[1])[0]
    return found


def _best_at(translator: Translator, real: Rules, node: int, played: Counter[float]) -> Hole:
    state, tree = translator.states[node], translator.tree
    at, places = state.decision(real), 1 / (1 + np.array(list(played)))
    legal, times = real.totals(at), np.array(list(played.values()))
    amounts = (at.other + round(x * at.pot) for x, _ in played.most_common(_MOST_CANDIDATES))
    totals = np.array([total for total in dict.fromkeys(amounts) if total in legal], int)
    if not len(totals):
        return Hole("", 0, 0.0)
    gaps = abs(places - 1 / (1 + np.array(translator.options(node)[1]))[:, None]).min(0)
    gains = np.maximum(gaps - abs(places - 1 / (1 + (totals[:, None] - at.other) / at.pot)), 0)
    best = int(np.argmax(gains @ times))
    line = f"{write_line(tree, node)} {state.wager(int(totals[best]), real)}".strip()
    return Hole(line, int(times @ (gains[best] > _NOTHING)), float(gains[best] @ times))


def holes_in(blueprint: Any, added: Added, hands: Any, count: int, streets: int) -> list[Hole]:
    """Up to `count`, each the best once those before it are in the tree."""
    rules, start, found = blueprint.rules, blueprint.start, list[Hole]()
    played = _read(hands, rules, start)
    while len(found) < count:
        translator = Translator(betting_tree(rules, start, added), rules, start)
        by_node = _wagers(translator, played, streets).items()
        holes = [_best_at(translator, blueprint.real_rules, *each) for each in by_node]
        best = max(holes, key=lambda hole: hole.score, default=None)
        if best is None or best.score <= _NOTHING:
            break
        found.append(best)
        added |= {tuple(best.line.split())}
    return found
