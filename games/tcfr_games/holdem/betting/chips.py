"""Choose a spot's chip: the smallest amount, to which its wagers are rounded."""

import re
from collections.abc import Mapping
from fractions import Fraction

from tcfr.game.earlier_rules import uses_earlier_rules
from tcfr_games.holdem.betting.rules import Betting
from tcfr_games.holdem.betting.settings import FINEST_CHIP, smallest_amount, spot_rules
from tcfr_games.holdem.betting.wagers import MAX_CHIPS, Rules
from tcfr_games.holdem.cards.deck import parse_cards

FINER = 100  # fine chips in a coarse one
# In chips. From the first on, rounding moves a wager by at most 1% of the pot. From the second on,
# sizes that are 1% of the pot apart never merge.
_SMALL_POT, LARGE_POT = 50, 100


def choose_chip(keys: Mapping[str, object], board_cards: int) -> tuple[Fraction, Rules]:
    """The chip of the spot with these keys, and its rules, which count in that chip."""
    amounts = (keys.get(key) for key in ("pot", "stack", "min_bet", "wagered"))
    chip = smallest_amount(keys.get("chip"), *amounts)
    rules, finer = spot_rules(keys, board_cards, chip), chip / FINER
    is_fixed = keys.get("chip") is not None or type(rules) is not Rules or uses_earlier_rules()
    if is_fixed or finer % FINEST_CHIP or max(rules.pot, rules.stack) * FINER > MAX_CHIPS:
        return chip, rules
    if rules.pot < LARGE_POT or splits_a_chip(rules):
        fine = spot_rules(keys, board_cards, finer)
        added = f"{keys.get('add_lines')} {keys.get('force_lines')}"
        adds_fractions = rules.pot < _SMALL_POT and re.search(r"\d[%xX]|\.\d", added)
        if adds_fractions or is_too_coarse(rules, fine):
            return finer, fine
    return chip, rules


def inherited_chip(keys: Mapping[str, object], chip: float, is_resized: bool) -> dict[str, float]:
    """The key that a spot needs to go on from a tree with that `chip`. New sizes may refine it."""
    if keys.get("chip") is not None:
        return {}
    default, _ = choose_chip(keys, len(parse_cards(keys["board"], "board")))
    serves = chip == float(default) or (is_resized and chip == float(default * FINER))
    return {} if serves else {"chip": chip}


def splits_a_chip(rules: Rules) -> bool:
    """Whether a size is an amount with a fraction, such as `2.5c`."""
    sizes = (size for street in rules.streets for size in street.every_size())
    return any(size.unit == "c" and size.number and size.number % 1 for size in sizes)


def is_too_coarse(coarse: Rules, fine: Rules) -> bool:
    """Whether the chip of `coarse` rounds a wager in a small pot, or merges two sizes.

    Args:
      fine: the same rules, with a chip that is `FINER`.
    """
    if splits_a_chip(coarse):
        return True
    waiting, seen = [Betting()], set[Betting]()
    while waiting:
        state = waiting.pop()
        if state in seen or (at := state.decision(coarse)).pot >= LARGE_POT:
            continue
        seen.add(state)
        if state.kind >= 0:
            pot, own, other, all_in, reply = (FINER * chips for chips in at[2:7])
            scaled = at._replace(pot=pot, own=own, other=other, all_in=all_in, reply=reply)
            rounded, exact = [FINER * total for total in coarse.offered(at)], fine.offered(scaled)
            if (at.pot < _SMALL_POT and rounded != exact) or len(set(rounded)) < len(set(exact)):
                return True
        waiting += [state.after(action, coarse) for action in state.actions(coarse)]
    return False
