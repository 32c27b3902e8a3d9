"""Load a user's game from a Python file."""

import runpy
import sys
from pathlib import Path
from typing import Any

from tcfr.errors import GameError, TcfrError
from tcfr.game.protocol import REQUIRED
from tcfr.game.registry import call_factory
from tcfr.game.simulator import is_simulator


def load(path: Path, /, **parameters: Any) -> Any:
    """Your own game: a Python file with one game or simulator class, or a function `game`."""
    module = "tcfr_user_game"
    # As for a script, the file's neighbours can be imported.
    sys.path.insert(0, folder := str(path.resolve().parent))
    try:
        defined = runpy.run_path(str(path), run_name=module)
        classes = [
            value
            for value in defined.values()
            if isinstance(value, type)
            and value.__module__ == module
            and (all(hasattr(value, name) for name in REQUIRED[1:]) or is_simulator(value))
        ]
        factory = defined.get("game", classes[0] if len(classes) == 1 else None)
        if factory is None:
            raise GameError(
                f"{path} defines {len(classes)} classes with the methods of tcfr.Game or "
                "tcfr.Simulator. Define one, or a function `game` that returns the game."
            )
        return call_factory(
            str(path), factory if callable(factory) else lambda: factory, (), parameters
        )
    except TcfrError:
        raise
    except Exception as error:
        raise GameError(f"{path} failed: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
