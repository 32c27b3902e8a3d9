"""The hold'em simulator as users meet it: its parameters, names and plain opponents."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tcfr import CHANCE, TERMINAL, GameError, Scene
from tcfr.engine import AnyArray, Indices, LoadedGame, Mask, Strategy, whole_number
from tcfr_games.holdem.betting.lines import in_words, read_infoset
from tcfr_games.holdem.betting.rules import Betting, total_of
from tcfr_games.holdem.betting.wagers import IN_CHIPS, Size, Sizes, parse_sizes
from tcfr_games.holdem.cards.deck import NUM_CARDS, card_name, card_names
from tcfr_games.holdem.cards.evaluator import deck_and_ranking
from tcfr_games.holdem.simulator.aivat import aivat_winnings
from tcfr_games.holdem.simulator.local_response import LocalResponder, local_best_response
from tcfr_games.holdem.simulator.rules import CALL, FIRST_WAGER, FOLD, Hand, Holdem
from tcfr_games.holdem.spot.parameters import parse_rake
from tcfr_games.holdem.whole.game import WholeGame
from tcfr_games.table_talk import HOLDEM_RULES, hand_in_words

MAX_STACK = 10_000_000  # sums of chips stay exact in float32 and within int32
_MAX_STACK_ANY_AMOUNT = 100_000
_MAX_SIZES = 30
_MAX_RATIO = 50
_USUAL_SIZES = "50%,100%,a"


@dataclass(frozen=True, eq=False)
class HeadsUp(Holdem):
    @cached_property
    def strategies(self) -> dict[str, Callable[[Hand], Array]]:
        """Each checks or calls where it cannot do as it is named."""

        def always(first: int, last: int, hand: Hand) -> Array:
            actions = np.arange(self.num_actions)
            wanted = self.legal_actions(hand) & (first <= actions) & (actions <= last)
            return jnp.where(wanted.any(), wanted, actions == CALL)

        ends = {
            "fold": (FOLD, FOLD),
            "call": (CALL, CALL),
            "raise": (FIRST_WAGER, self.num_actions),
        }
        return {name: partial(always, *span) for name, span in ends.items()}

    def local_responder(self, opponent: Strategy) -> LocalResponder | None:
        is_served = self.is_holdem and self.sizes is not None and not self.rake
        return LocalResponder(opponent, np.int32(0)) if is_served else None

    local_best_response = staticmethod(local_best_response)

    @property
    def aivat_winnings(self) -> Callable[..., Array] | None:
        """It takes what one player loses as what the other wins."""
        return None if self.rake else aivat_winnings

    def conceal(self, hand: Hand) -> Hand:
        is_opponents = (np.arange(len(hand.cards)) == 1 - hand.mover)[:, None]
        return hand._replace(cards=jnp.where(is_opponents, 0, hand.cards))

    def in_range_form(self, loaded: LoadedGame) -> WholeGame:
        return WholeGame(self, loaded)

    @cached_property
    def on_host(self) -> Callable[[Hand, int], tuple[Hand, int, Mask, Indices]]:
        """The hand after an action, or after none for -1; its mover, legal actions and totals."""

        def look(hand: Hand, action: Array) -> tuple[Hand, Array, Array, Array]:
            hand = jax.tree.map(partial(jnp.where, action < 0), hand, self.step(hand, action))
            totals = self.totals(hand)
            return hand, self.player(hand), self.legal_actions(hand), totals

        compiled = jax.jit(look)
        return lambda hand, action: jax.device_get(compiled(hand, np.int32(action)))

    def action_name(self, hand: Hand, action: int) -> str:
        """As in a line: `f`, `x`, `c`, `b50`, `r250`, `a500`; or a card."""
        hand, player, _, totals = self.on_host(hand, -1)
        betting: Betting = hand.betting
        if player == CHANCE:
            return card_name(action)
        if action < FIRST_WAGER:
            return "f" if action == FOLD else betting.passive
        return betting.wager(int(totals[action - FIRST_WAGER]), self.betting[0])

    def action_number(self, hand: Hand, name: str) -> int:
        """The inverse of `action_name`, for a legal action."""
        if total := total_of(name):
            return FIRST_WAGER + int(np.argmax(self.on_host(hand, -1)[3] == total))
        return FOLD if name == "f" else CALL

    in_words = staticmethod(in_words)
    how_to_play = HOLDEM_RULES

    def hand_in_words(self, cards: Sequence[str]) -> str:
        return hand_in_words(cards, self.ranking)

    def scene(self, hand: Hand) -> Scene:
        first, second, *board = map(_names_in, hand.cards)
        is_shown = hand.mover == TERMINAL and hand.folder < 0
        return Scene(
            (first, second),
            [name for street in board for name in street],
            hand.spent.tolist(),
            (0, 1) if is_shown else (),
            (np.array(self.stacks) - hand.spent).tolist(),
            ("big blind", "button") if self.is_holdem else None,
        )

    def infoset_name(self, hand: Hand) -> str:
        """The inverse of `state_named`, for streets of as many actions as a hand records."""
        replayed, words = self.initial_state(), ["".join(_names_in(hand.cards[hand.mover])), "|"]
        for street, actions in enumerate(hand.history[: hand.street + 1].tolist()):
            if street > 0:
                words += ["/", "".join(_names_in(hand.cards[street + 1]))]
            replayed = replayed._replace(dealt=np.int32(self.cards_by_street[street]))
            for action in (recorded - 1 for recorded in actions if recorded):
                words.append(self.action_name(replayed, action))
                replayed = self.on_host(replayed, action)[0]
            if replayed.street == street and (street, replayed.acted) != (hand.street, hand.acted):
                return " ".join([*words, "..."])
        return " ".join(words).rstrip(" |")

    def state_named(self, text: str) -> Hand:
        """From `AhKh | r6 c / QsJsTs x`. The other player is given any two cards."""
        count = self.hole_cards
        seen = [dealt - count for dealt in self.cards_by_street]
        betting, cards, events = read_infoset(text, *self.betting, self.deck, seen)
        held, hidden = cards[:count], tuple(c for c in self.deck if c not in cards)[:count]
        hand = self.initial_state()
        for event in (hidden + held if betting.kind else held + hidden, *events):
            for move in [self.action_number(hand, event)] if isinstance(event, str) else event:
                hand = self.on_host(hand, move)[0]
        return hand

    def openings(self) -> list[str]:
        """One hand of each kind, as it is held at the first decision."""
        if self.hole_cards == 1:
            return list(map(card_name, reversed(self.deck)))
        is_even = len(set(self.deck_ranks)) == 1
        kinds: dict[tuple[int, ...], str] = {}
        for high in reversed(self.deck):
            for low in (card for card in reversed(self.deck) if card < high):
                kind = (high // 4, low // 4, high % 4 == low % 4) if is_even else (high, low)
                kinds.setdefault(kind, card_names((high, low)))
        return list(kinds.values())


def _names_in(suits: AnyArray) -> list[str]:
    return [card_name(card) for card in range(NUM_CARDS)[::-1] if suits[card % 4] >> card // 4 & 1]


def heads_up_holdem(
    deck: int | str | None = None,
    stack: int | Sequence[int] = 200,
    blinds: Sequence[int] = (1, 2),
    betting: str = "no-limit",
    sizes: str | Sequence[str] | None = None,
    raise_cap: int | Sequence[int] | None = None,
    ante: int = 0,
    flops: object = None,
    ranking: str | None = None,
    rake: float | str = 0,
    rake_cap: float | None = None,
) -> HeadsUp | WholeGame:
    """Whole hands of limit or no-limit hold'em, with blinds."""
    cards, ranking = deck_and_ranking(deck, ranking)
    if len(cards) < 9:
        raise GameError(f"The deck has {len(cards)} cards; two hands and a board need 9.")
    small, big = (whole_number("Each blind", b, 1, MAX_STACK - 1) for b in _pair(blinds, "blinds"))
    if small > big:
        raise GameError(f"blinds must give the small one first, not {blinds!r}.")
    given = _pair(stack, "stack") if isinstance(stack, list | tuple) else (stack, stack)
    ante = whole_number("ante", ante, 0, MAX_STACK - big - 1)
    stacks = tuple(whole_number("stack", chips, ante + big + 1, MAX_STACK) for chips in given)
    kind = re.sub(r"[ _-]", "", str(betting).lower())
    if kind not in ("limit", "nolimit"):
        raise GameError(f"betting must be 'limit' or 'no-limit', not {betting!r}.")

    by_street: tuple[Sizes, ...] | None
    if kind == "limit":
        if sizes is not None:
            raise GameError(
                "Limit betting has no sizes: a wager is one big blind, or two from the turn."
            )
        by_street = tuple(parse_sizes(f"{big * times}c", "sizes") for times in (1, 1, 2, 2))
        raise_cap = 4 if raise_cap is None else raise_cap
    else:
        by_street = no_limit_sizes(_USUAL_SIZES if sizes is None else sizes, stacks, 4, big)
    most = most_wagers(by_street[0] if by_street else None, min(stacks), big)
    caps = raise_cap if isinstance(raise_cap, list | tuple) else [raise_cap] * 4
    if len(caps) != 4:
        raise GameError(f"raise_cap must be a number, or one for each street, not {raise_cap!r}.")
    mosts = tuple(
        most if cap is None else min(most, whole_number("raise_cap", cap, 0, 1000)) for cap in caps
    )
    game = HeadsUp(cards, stacks, (small, big), by_street, mosts, ante, ranking=ranking)
    share, cap = parse_rake(rake, rake_cap)
    if share and cap != 0:
        game = replace(game, rake=share, rake_cap=cap)
    return game if flops is None else WholeGame(game, flops=flops)


def no_limit_sizes(
    sizes: object, stacks: Sequence[int], streets: int, big_blind: int = 1
) -> tuple[Sizes, ...] | None:
    """For each street; None for any amount."""
    if str(sizes).strip().lower() != "any":
        return (_check_sizes(parse_sizes(sizes, "sizes", 1, big_blind)),) * streets
    if max(stacks) > _MAX_STACK_ANY_AMOUNT:
        raise GameError(f"With sizes = 'any', a stack can be at most {_MAX_STACK_ANY_AMOUNT:,}.")
    return None


def _pair(given: object, what: str) -> Sequence[object]:
    if isinstance(given, str) and (parts := re.fullmatch(r" *(\d+) */ *(\d+) *", given)):
        given = [int(part) for part in parts.groups()]
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise GameError(f"{what} must be a list of two numbers, not {given!r}.")
    return given


def _check_sizes(sizes: Sizes) -> Sizes:
    if len(sizes) > _MAX_SIZES:
        raise GameError(f"sizes lists {len(sizes)}; give at most {_MAX_SIZES}, or 'any'.")
    for unit, number, _ in sizes:
        if unit == "e":
            raise GameError("sizes: a simulator has no geometric size. Give a share of the pot.")
        if number is not None:
            ratio = number / {"%": 100, "x": 1}.get(unit, MAX_STACK)
            if ratio > _MAX_RATIO or (
                unit not in IN_CHIPS and ratio.numerator * ratio.denominator >= 2**29
            ):
                raise GameError(
                    f"sizes: {float(number):.12g}{unit} is too large, or has too many digits."
                )
    return tuple(sorted(sizes, key=lambda size: size == Size("a")))


def most_wagers(sizes: Sizes | None, stack: int, big: int) -> int:
    """A bound, from the least that each wager must add."""
    shares = [
        float(size.number) / 100 if size.unit == "%" and size.number else 0.0
        for size in sizes or [Size("c")]
        if size.unit != "a"
    ]
    spent, count = big, 1
    while spent < stack and shares and count < 8000:
        spent, count = spent + max(int(2 * spent * min(shares)), big), count + 1
    return count


def royal_holdem(
    deck: int | str = 20,
    stack: int | Sequence[int] = 100,
    blinds: Sequence[int] = (1, 2),
    sizes: str | Sequence[str] = _USUAL_SIZES,
    raise_cap: int | Sequence[int] | None = 2,
    ante: int = 0,
    flops: object = None,
    ranking: str | None = None,
    rake: float | str = 0,
    rake_cap: float | None = None,
) -> HeadsUp | WholeGame:
    """Heads-up no-limit hold'em with tens to aces."""
    return heads_up_holdem(
        deck, stack, blinds, "no-limit", sizes, raise_cap, ante, flops, ranking, rake, rake_cap
    )


def hunl(
    deck: int | str | None = None,
    stack: int | Sequence[int] = 20_000,
    blinds: Sequence[int] = (50, 100),
    sizes: str | Sequence[str] = _USUAL_SIZES,
    raise_cap: int | Sequence[int] | None = None,
    ante: int = 0,
    flops: object = None,
    ranking: str | None = None,
    rake: float | str = 0,
    rake_cap: float | None = None,
) -> HeadsUp | WholeGame:
    """Heads-up no-limit Texas hold'em; sizes='any' allows every legal amount."""
    return heads_up_holdem(
        deck, stack, blinds, "no-limit", sizes, raise_cap, ante, flops, ranking, rake, rake_cap
    )
