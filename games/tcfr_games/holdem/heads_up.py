"""The hold'em simulator as users meet it: its names and plain opponents."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tcfr import CHANCE, TERMINAL
from tcfr.game.scene import Scene
from tcfr_games.holdem.betting import Betting, total_of
from tcfr_games.holdem.cards import NUM_CARDS, card_name, card_names
from tcfr_games.holdem.lines import in_words, read_infoset
from tcfr_games.holdem.local_response import LocalResponder, local_best_response
from tcfr_games.holdem.simulator import (
    CALL,
    CARDS_BY_STREET,
    FIRST_WAGER,
    FOLD,
    Hand,
    Holdem,
)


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
        return {name: partial(always, *own) for name, own in ends.items()}

    def local_responder(self, opponent: Any) -> LocalResponder | None:
        return None if self.sizes is None else LocalResponder(opponent, np.int32(0))

    local_best_response = staticmethod(local_best_response)

    @cached_property
    def on_host(self) -> Callable[[Hand, Any], Any]:
        """The hand after an action, or after none for -1; its mover, legal actions and totals."""

        def look(hand: Hand, action: Any) -> Any:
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

    def scene(self, hand: Hand) -> Scene:
        first, second, *board = map(_names_in, hand.cards)
        is_shown = hand.mover == TERMINAL and hand.folder < 0
        return Scene(
            (first, second),
            [name for street in board for name in street],
            hand.spent.tolist(),
            (0, 1) * bool(is_shown),
            (np.array(self.stacks) - hand.spent).tolist(),
            ("big blind", "button"),
        )

    def infoset_name(self, hand: Hand) -> str:
        """The inverse of `state_named`, for streets of as many actions as a hand records."""
        replayed, words = self.initial_state(), ["".join(_names_in(hand.cards[hand.mover])), "|"]
        for street, actions in enumerate(hand.history[: hand.street + 1].tolist()):
            words += ["/", "".join(_names_in(hand.cards[street + 1]))] * (street > 0)
            replayed = replayed._replace(dealt=np.int32(CARDS_BY_STREET[street]))
            for action in (recorded - 1 for recorded in actions if recorded):
                words.append(self.action_name(replayed, action))
                replayed = self.on_host(replayed, action)[0]
            if replayed.street == street and (street, replayed.acted) != (hand.street, hand.acted):
                return " ".join([*words, "..."])
        return " ".join(words).rstrip(" |")

    def state_named(self, text: str) -> Hand:
        """From `AhKh | r6 c / QsJsTs x`. The other player is given any two cards."""
        betting, cards, events = read_infoset(text, *self.betting, self.deck)
        own, hidden = cards[:2], tuple(card for card in self.deck if card not in cards)[:2]
        hand = self.initial_state()
        for event in (hidden + own if betting.kind else own + hidden, *events):
            for move in [self.action_number(hand, event)] if isinstance(event, str) else event:
                hand = self.on_host(hand, move)[0]
        return hand

    def openings(self) -> list[str]:
        """One hand of each kind, as the button holds it at the first decision."""
        is_even = len(set(self.deck_ranks)) == 1
        kinds: dict[Any, str] = {}
        for high in reversed(self.deck):
            for low in (card for card in reversed(self.deck) if card < high):
                kind = (high // 4, low // 4, high % 4 == low % 4) if is_even else (high, low)
                kinds.setdefault(kind, card_names((high, low)))
        return list(kinds.values())


def _names_in(suits: Any) -> list[str]:
    return [card_name(card) for card in range(NUM_CARDS)[::-1] if suits[card % 4] >> card // 4 & 1]
