"""Replay a history by the rules, to find the heads-up hand that it holds."""

import math
import re
from decimal import Decimal
from typing import NamedTuple

from pokerkit import Automation, State, parse_action

from tcfr import GameError
from tcfr_games.holdem.cards.deck import Cards, card_names, parse_cards
from tcfr_games.holdem.cards.preflop_names import PreflopMove
from tcfr_games.holdem.preflop.seats import MOST_PLAYERS, positions
from tcfr_games.holdem.review.histories import PAYS, HistoryError, WrittenHand

_AUTOMATIC = (
    Automation.ANTE_POSTING,
    Automation.BET_COLLECTION,
    Automation.BLIND_OR_STRADDLE_POSTING,
)
_KNOWN_CARDS = re.compile(r"(?:d dh p(\d+)|p(\d+) sm) ((?:[2-9TJQKA][cdhs]){2})(?!\S)")


class Entrant(NamedTuple):
    name: str
    position: str
    stack: float  # on the flop
    cards: Cards  # empty if they are not known


class PlayedStreet(NamedTuple):
    cards: Cards
    moves: list[str | float]  # `x`, `c`, `f`, or the street total of a wager


class PlayedHand(NamedTuple):
    """Amounts are in big blinds."""

    players: tuple[Entrant, ...]  # OOP and IP
    hero: str | None
    preflop: list[PreflopMove]
    pot: float
    streets: list[PlayedStreet]  # those that have a decision
    other_stacks: list[float]
    names: list[str]  # of all who were dealt in
    positions: list[str]


def _positions(count: int, has_small_blind: bool) -> list[str]:
    """In pokerkit's order, which ends with the button."""
    blinds = ["SB", "BB"] if has_small_blind and count > 2 else ["BB"]
    others = count - len(blinds)
    named = positions(min(others + 2, MOST_PLAYERS))[:-2]
    return [*blinds, *(f"seat {n + 1}" for n in range(others - len(named))), *named]


def _start(record: WrittenHand) -> State:
    setup = record.setup
    setup.automations = _AUTOMATIC
    try:
        if not all(0 < stack < math.inf for stack in setup.starting_stacks):
            raise ValueError("a starting stack is not known.")
        state = setup.create_state()
    except (ValueError, TypeError, IndexError, AttributeError, ArithmeticError) as error:
        raise HistoryError(f"Its blinds and stacks cannot be used: {error!s:.200}") from None
    if any(blind > 0 for blind in state.blinds_or_straddles[2:]):
        raise HistoryError("It has a straddle.")
    if max(state.blinds_or_straddles) <= 0:
        raise HistoryError("It has no big blind.")
    while state.can_deal_hole():
        state.deal_hole("??")
    return state


def _apply(state: State, action: str, line: int, names: list[str]) -> None:
    """pokerkit's own replay would invent checks and folds to make a faulty history legal."""
    if action.startswith("d db") and state.can_burn_card():
        state.burn_card("??")
    try:
        parse_action(state, action)
    except (ValueError, IndexError, ArithmeticError) as error:
        mover = state.actor_index
        is_in_turn = action.startswith("d " if mover is None else f"p{mover + 1} ")
        due = "a card is due" if mover is None else f"it is the turn of {names[mover]}"
        cause = f"{error!s:.200}" if is_in_turn else f"{due}."
        raise HistoryError(f"The action {action!r:.40} is not legal: {cause}", line) from None


def _differs(stated: str, owed: int | None) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+)?", stated)) and Decimal(stated) != owed


def _is_over(state: State) -> bool:
    """Whether no decision is left."""
    with_chips = sum(
        is_in and stack > 0 for is_in, stack in zip(state.statuses, state.stacks, strict=True)
    )
    return state.actor_index is None and (with_chips < 2 or len(state.board_cards) == 5)


def _check_total(state: State, record: WrittenHand) -> None:
    if record.total_pot is None:
        return
    antes = [state.get_effective_ante(player) for player in state.player_indices]
    spent = [a - b - c for a, b, c in zip(state.starting_stacks, state.stacks, antes, strict=True)]
    total = sum(antes) + sum(min(amount, sorted(spent)[-2]) for amount in spent)
    if total != (stated := record.total_pot)[1]:
        raise HistoryError(f"The pot is {stated[1]}, but the actions add up to {total}.", stated[0])


def replay(record: WrittenHand) -> PlayedHand:
    state, setup = _start(record), record.setup
    big_blind, seats = Decimal(max(state.blinds_or_straddles)), state.player_indices
    names = [str(name) for name in setup.players or [f"p{seat + 1}" for seat in seats]]
    if len(names) != len(seats):
        raise HistoryError(f"It names {len(names)} players, and has {len(seats)} stacks.")
    seat_names = _positions(len(seats), state.blinds_or_straddles[1] > 0)

    def in_blinds(amount: int) -> float:
        return float(round(amount / big_blind, 2))

    preflop, streets, cards = list[PreflopMove](), list[PlayedStreet](), dict[int, Cards]()
    pair, stacks, pot = list[int](), list[float](), 0.0
    for line, action in record.actions:
        words, mover = action.partition("#")[0].split(), state.actor_index
        if known := _KNOWN_CARDS.match(" ".join(words)):
            cards[int(known[1] or known[2]) - 1] = _cards(known[3], line)
        if not words or words[1:2] in (["dh"], ["sm"]) or _is_over(state):
            continue
        owed = state.checking_or_calling_amount
        _apply(state, " ".join(words), line, names)
        if PAYS in action and (stated := action.partition(PAYS)[2]) and _differs(stated, owed):
            raise HistoryError(f"{stated:.40} is put in, where {owed} is to be called.", line)
        total = in_blinds(setup.parse_value(words[2])) if words[1] == "cbr" else None
        if mover is None:
            if not streets:
                pair = [seat for seat in seats if state.statuses[seat]]
                stacks, pot = list(map(in_blinds, state.stacks)), in_blinds(state.total_pot_amount)
            streets.append(PlayedStreet(_cards(words[2], line), []))
        elif streets:
            streets[-1].moves.append(total or ("f" if words[1] == "f" else "c" if owed else "x"))
        elif words[1] != "f":
            level = (preflop[-1].level if preflop else 0) + bool(total)
            preflop.append(PreflopMove(seat_names[mover], bool(total), level, total))

    last = record.actions[-1][0] if record.actions else 0
    if not _is_over(state):
        raise HistoryError("It ends before the hand is over.", last)
    if not streets:
        raise HistoryError("It has no decision after the flop.")
    if len(pair) > 2:
        raise HistoryError("More than two players see the flop.")
    _check_total(state, record)
    board = [card for street in streets for card in street.cards]
    seen = board + [card for seat in pair for card in cards.get(seat, ())]
    if repeated := {card for card in seen if seen.count(card) > 1}:
        raise HistoryError(f"It deals {card_names(repeated)} twice.")
    if [len(street.cards) for street in streets] != [3, 1, 1][: len(streets)]:
        raise HistoryError("A street has the wrong number of cards.")
    players = (Entrant(names[s], seat_names[s], stacks[s], cards.get(s, ())) for s in pair)
    others = [stacks[seat] for seat in seats if seat not in pair and stacks[seat]]
    return PlayedHand(tuple(players), record.hero, preflop, pot, streets, others, names, seat_names)


def _cards(text: str, line: int) -> Cards:
    try:
        return parse_cards(text, "The cards")
    except GameError as error:
        raise HistoryError(str(error), line) from None
