"""What the browser's table says of the built-in games: their rules, hands and bids."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

_RANKS = "23456789TJQKA"
_NAMES = "two three four five six seven eight nine ten jack queen king ace".split()  # noqa: SIM905

HOLDEM_RULES = (
    "Each player holds cards of their own, and all share the board. In each round a player may "
    "check or bet, and against a wager fold, call or raise. An amount is the player's total for "
    "that round. If nobody folds, the best hand of up to five cards takes the pot."
)
GOOFSPIEL_RULES = (
    "Each player holds the cards from 1 up. For each prize both bid a card in secret, and the "
    "higher takes the prize's points. A tied prize is discarded. More points win 1."
)


def _plural(name: str) -> str:
    return f"{name}es" if name.endswith("x") else f"{name}s"


def _straight(ranks: set[int], ranking: str) -> int | None:
    """The top rank of the highest straight. An ace may be low: in short deck, as a five."""
    ranks = ranks | ({-1 if ranking == "standard" else 3} if 12 in ranks else set())
    tops = (top for top in range(12, 2, -1) if ranks.issuperset(range(top - 4, top + 1)))
    return next(tops, None)


def hand_in_words(cards: Sequence[str], ranking: str = "standard") -> str:
    """The best poker hand among `cards`, which may lack their suits."""
    counts = Counter(_RANKS.index(card[0]) for card in cards)
    order = sorted(counts, key=lambda rank: (counts[rank], rank), reverse=True)
    suit, suited = Counter(card[1:] for card in cards).most_common(1)[0]
    flush = {_RANKS.index(card[0]) for card in cards if card[1:] == suit and suited >= 5 and suit}
    first, most = _plural(_NAMES[order[0]]), counts[order[0]]
    second, next_most = (_plural(_NAMES[order[1]]), counts[order[1]]) if order[1:] else ("", 0)
    if top := _straight(flush, ranking):
        return "royal flush" if _NAMES[top] == "ace" else f"straight flush to the {_NAMES[top]}"
    if most == 3 and next_most > 1:
        return f"full house, {first} over {second}"
    if flush and most < 4:
        return f"flush, {_NAMES[max(flush)]} high"
    if most < 4 - (ranking == "short_deck_trips") and (top := _straight(set(counts), ranking)):
        return f"straight to the {_NAMES[top]}"
    is_two_pair = most == next_most == 2
    kickers = [f"{_NAMES[rank]} kicker" for rank in sorted(order[1 + is_two_pair :])[-1:]]
    pairs = f"two pair, {first} and {second}" if is_two_pair else f"pair of {first}"
    made = f"{_NAMES[order[0]]} high", pairs, f"three {first}", f"four {first}"
    return ", ".join([made[most - 1], *kickers])


class DiceText:
    """The words of liar's dice, which its enumerated game and its simulator share."""

    num_players: int
    dice: int
    sides: int

    @cached_property
    def names(self) -> list[str]:
        """Of the actions, by number."""
        quantities, faces = range(1, self.num_players * self.dice + 1), range(1, self.sides + 1)
        return [f"{quantity}x{face}" for quantity in quantities for face in faces] + ["liar"]

    @property
    def how_to_play(self) -> str:
        return (
            f"Each player rolls {self.dice} {'dice' if self.dice > 1 else 'die'} in secret. A bid "
            f"claims that all the dice show at least so many of one face, and {self.sides}s count "
            "as any face. In turn, each player bids more dice, or as many of a higher face, or "
            "calls the last bid a lie. Of the bidder and the caller, whoever was right wins 1."
        )

    def in_words(self, name: str) -> str:
        quantity, _, face = name.partition("x")
        return f"bid {quantity} of face {face}" if face else "call it a lie"

    def _verdict(self, rolls: Sequence[int], bid: int) -> str:
        quantity, face = map(int, self.names[bid].split("x"))
        count = sum(roll in (face, self.sides) for roll in rolls)
        truth = "true" if count >= quantity else "a lie"
        return f"The bid was {quantity} of face {face}, and the dice have {count}. It was {truth}."
