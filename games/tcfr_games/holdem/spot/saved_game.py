"""A spot's game from its saved solution, with none of the files that its config named."""

from tcfr.errors import ConfigError
from tcfr.runs.solution import Solution
from tcfr_games.holdem.spot.game import HoldemGame
from tcfr_games.holdem.spot.locks import OF_A_SOLUTION, lock_tables
from tcfr_games.holdem.spot.spot import Spot


def saved_game(solution: Solution) -> HoldemGame:
    """The entry point of `tcfr.thinners`."""
    spot = solution.policy.names
    assert isinstance(spot, Spot)
    locks = lock_tables(solution.config["game"].get("locks") or ())
    if spot.num_stages > 1 and any(lock.keys() & set(OF_A_SOLUTION) for lock in locks):
        raise ConfigError(
            "a dropped street would be solved again without the strategy that is held"
        )
    return HoldemGame(spot, "auto")
