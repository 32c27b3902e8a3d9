"""The game `leduc`, in the form that suits its size."""

from tcfr_games.holdem.betting.wagers import parse_sizes
from tcfr_games.holdem.cards.deck import parse_cards
from tcfr_games.holdem.simulator.heads_up import HeadsUp
from tcfr_games.holdem.whole.game import WholeGame
from tcfr_games.leduc import MOST_WAGERS, RANKS, WAGERS, Leduc


def leduc(ranks: int = 3, players: int = 2) -> Leduc | WholeGame:
    """Leduc hold'em: two suits, two rounds with wagers of 2 and 4, and one raise a round."""
    rules = Leduc(ranks, players)
    if rules.num_players > 2 or rules.ranks <= len(RANKS):
        return rules
    deck = tuple(sorted(parse_cards(rules.deck, "deck")))
    sizes = tuple(parse_sizes(f"{chips}c", "sizes") for chips in WAGERS)
    stacks = (MOST_WAGERS * sum(WAGERS) + 2,) * 2  # a chip to spare: nobody is all-in
    simulator = HeadsUp(deck, stacks, (0, 0), sizes, (MOST_WAGERS,) * 2, 1, True, 1, (1,), (0, 0))
    game = WholeGame(simulator, rules=rules, in_words=True)
    game.attributes = {"ranks": rules.ranks, "players": 2}
    return game
