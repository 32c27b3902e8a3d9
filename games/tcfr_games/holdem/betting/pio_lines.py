"""PioSOLVER's ways to write a line: a node id, and PioViewer's path of sizes."""

import re
from collections.abc import Collection
from fractions import Fraction

from tcfr.errors import GameError
from tcfr_games.holdem.betting.amounts import amount_text
from tcfr_games.holdem.betting.rules import DEAL, Betting
from tcfr_games.holdem.betting.wagers import Rules, Size, parse_sizes
from tcfr_games.holdem.cards.deck import card_named


class SizePath(str):
    """Such as `Check, Bet 75, Raise 3x`, from a file's `RemovedLines_2` or `ExtraLines_2`."""

    @property
    def steps(self) -> list[str]:
        return [" ".join(step.lower().split()) for step in self.split(",") if step.strip()]


def pio_size(word: str) -> str:
    """As tcfr writes it. A bare number is a percentage."""
    return word + "%" * bool(re.fullmatch(r"[\d.]+", word))


def line_of_node_id(key: str, text: str, rules: Rules, chip: Fraction) -> str:
    """`r:0:c:b50` as a line. Any other text stays as it is."""
    if not (found := re.fullmatch(r"(?i)\s*r:0:(\S+)\s*", text)):
        return text
    state, words = Betting(), list[str]()
    for token in found[1].split(":"):
        if state.kind == DEAL:
            state, words = state.after("/", rules), [*words, "/"]
        if card_named(token) is not None:
            words.append(token)
        elif state.kind < 0 or not re.fullmatch(r"[cf]|b\d{1,15}(\.\d{1,15})?", token):
            raise GameError(f"{key}: in {text!r:.80}, {token!r:.40} is not an action there.")
        elif token[1:]:
            total = Fraction(token[1:]) / chip - state.before
            words.append(state.wager(int(total), rules)[0] + amount_text(total * chip))
            state = state.after(f"b{int(total)}", rules)
        else:
            words.append(state.passive if token == "c" else token)
            state = state.after(words[-1], rules)
    return " ".join(words)


def line_of_path(path: SizePath, extra: Collection[SizePath], rules: Rules, chip: Fraction) -> str:
    """With amounts. A size that the rules do not offer must be in one of the `extra` paths."""
    state, words, steps = Betting(), list[str](), path.steps
    for count, step in enumerate(steps, 1):
        if state.kind == DEAL:
            state, words = state.after("/", rules), [*words, "/"]
        is_extra = any(other.steps[:count] == steps[:count] for other in extra)
        if state.kind < 0 or not (action := _action_of_step(step, state, is_extra, rules, chip)):
            key = "ExtraLines_2" if path in extra else "RemovedLines_2"
            raise GameError(
                f"{key}: in {path!r:.200}, the tree has no {step!r:.40} there. Delete that path."
            )
        words.append(action[0] + (action[1:] and amount_text(int(action[1:]) * chip)))
        state = state.after(action, rules)
    return " ".join(words)


def _action_of_step(
    step: str, state: Betting, is_extra: bool, rules: Rules, chip: Fraction
) -> str | None:
    at, plain = state.decision(rules), {"check": "x", "call": "c", "fold": "f"}
    if step in plain:
        return plain[step] if plain[step] in state.actions(rules, ()) else None
    word = step.removeprefix("raise " if at.other else "bet ")
    try:
        (size,) = parse_sizes(pio_size(word), "raise" if at.other else "bet", chip)
    except ValueError:
        return None
    totals, offered = rules.totals(at), dict(zip(rules.sizes(at), rules.offered(at), strict=False))
    if size == Size("a") and at.all_in in totals:
        return state.wager(at.all_in, rules)
    if offered.get(size):  # a size that was merged stands for the next larger
        return state.wager(min(total for total in totals if total >= offered[size]), rules)
    if is_extra and at.other < at.all_in:
        return state.wager(rules.total(at, size, at.least(rules.min_bet)), rules)
    return None
