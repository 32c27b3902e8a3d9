"""The games that come with tcfr. Load them by name, with `tcfr.load_game`."""

from tcfr_games.gambit.writing import write_efg
from tcfr_games.openspiel import OpenSpielGame
from tcfr_games.openspiel_policies import to_openspiel

__all__ = ["OpenSpielGame", "to_openspiel", "write_efg"]
