"""Make a saved run's game again, by the rules that it was saved under."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

from tcfr.errors import TcfrError
from tcfr.form.compiled import LoadedGame
from tcfr.loading import load_by_hash
from tcfr.runs.batch_table import NOTES
from tcfr.runs.config import load_table
from tcfr.runs.folder import RunFolder
from tcfr.runs.solution import Solution
from tcfr.runs.tasks import GameSource

About: TypeAlias = Mapping[str, Any]  # with `game` and `game_hash`, as `LoadedGame.about` has


def about_game(solution: Solution) -> About:
    return {"game": solution.config["game"], "game_hash": solution.game_hash}


def load_as_saved(load: Callable[[], LoadedGame], about: About) -> LoadedGame:
    """What `load` gives, by the earlier rules if only they give the saved game."""
    return _load_as_saved(load, lambda: about)


def sources_as_saved(sources: Sequence[GameSource], out: Path | None) -> Sequence[GameSource]:
    """Each source under `load_as_saved`, where the run folder `out` holds its row."""
    if out is None:
        return sources

    @cache
    def saved_rows() -> dict[int, About]:
        with suppress(TcfrError):  # which resuming reports
            if saved := RunFolder(out).latest():
                return {solution.row or 0: about_game(solution) for solution in saved.solutions}
        return {}

    def load(row: int) -> LoadedGame:
        return _load_as_saved(sources[row].load, lambda: saved_rows().get(row))

    return [source._replace(load=partial(load, row)) for row, source in enumerate(sources)]


def _load_as_saved(load: Callable[[], LoadedGame], about: Callable[[], About | None]) -> LoadedGame:
    def has_saved_keys(game: LoadedGame) -> bool:
        """A key that has since been removed may be what asked for the saved rules."""
        keys = (about() or {})["game"]
        return all(key in game.source or key.partition(".")[0] in NOTES for key in keys)

    return load_by_hash(load, lambda: (about() or {}).get("game_hash"), has_saved_keys, load_table)
