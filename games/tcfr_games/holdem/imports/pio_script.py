"""Read the solver commands that PioViewer saves after a tree config."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tcfr.csv_file import read_number
from tcfr.errors import GameError
from tcfr_games.holdem.cards.deck import hands_without, parse_cards
from tcfr_games.holdem.cards.ranges import range_weights

# These do not change the game.
_IGNORED = (
    "build_tree", "go", "stop", "wait_for_solver", "is_ready", "echo", "exit", "free_tree",
    "dump_tree", "skip_if_done", "calc_results", "estimate_tree", "stdoutredi", "stdoutredi_append",
    "stdoutback", "set_isomorphism", "set_accuracy", "set_threads", "set_info_freq",
    "set_algorithm", "set_end_string", "set_recalc_accuracy", "set_always_recalc", "set_step",
    "set_first_iteration_player", "reset_icm_tables", "clear_tree_info", "reset_tree_info",
    "add_info_line",
)  # fmt: skip
_RANGES = {"oop": "oop_range", "0": "oop_range", "ip": "ip_range", "1": "ip_range"}
_IN_HEADER = {
    "board": "Board", "pot": "Pot", "stack": "EffectiveStacks", "oop_range": "Range0",
    "ip_range": "Range1", "rake": "Rake.Fraction", "rake_cap": "Rake.Cap",
}  # fmt: skip
_WEIGHT_ERROR = 1e-3  # the header and the command may round a weight differently


def is_command(line: str) -> bool:
    word = "".join(line.lower().split()[:1])
    return word in _IGNORED or bool(re.fullmatch(r"[a-z]+(_[a-z]+)+", word))


class PioScript:
    """Its `added` and `removed` lines are node ids."""

    def __init__(self, path: Path, commands: Sequence[tuple[int, str]]) -> None:
        self._path, self.spells_out_tree = path, False
        self.added, self.removed = list[str](), list[str]()
        self._settings: list[tuple[int, str, str, str | float]] = []  # line, command, key, value
        is_solved = False
        for number, line in commands:
            command, *words = line.split()
            command = command.lower()
            is_solved |= command == "go"
            try:
                if command in _IGNORED:
                    continue
                if is_solved:
                    raise GameError(f"{command} begins a second solve. Give each its own file.")
                self._settings += [(number, command, *pair) for pair in self._run(command, words)]
            except GameError as error:
                raise GameError(f"{path}, line {number}: {error}") from None

    def _run(self, command: str, words: list[str]) -> list[tuple[str, str | float]]:
        """The keys of a spot that it sets."""
        match command, words:
            case "set_range", [player, *weights] if player.lower() in _RANGES:
                return [(_RANGES[player.lower()], " ".join(weights))]
            case "set_board", [_, *_]:
                return [("board", "".join(words))]
            case "set_eff_stack", [stack]:
                return [("stack", _number(stack))]
            case "set_pot", [oop, ip, pot] if not (_number(oop) or _number(ip)):
                return [("pot", _number(pot))]
            case "set_rake", [share, cap] if not _number(share):
                return [("rake", "0%")]
            case "set_rake", [share, cap] if _number(cap):
                return [("rake", f"{100 * _number(share):.15g}%"), ("rake_cap", _number(cap))]
            case "clear_lines", []:
                self.added, self.removed, self.spells_out_tree = [], [], True
            case "add_line", [_, *_]:
                self.added.append(_node_id(words))
                self.spells_out_tree = True
            case "remove_line", [_, *_]:
                self.removed.append(_node_id(words))
            case _:
                raise GameError(f"tcfr cannot honour {' '.join([command, *words])!r:.60}.")
        return []

    def with_header(self, header: Mapping[str, object]) -> dict[str, object]:
        """The keys of both, which must agree."""
        table = dict(header)
        for number, command, key, value in self._settings:
            try:
                if table.get(key) is None:
                    table[key] = value
                elif not _agree(key, table[key], value, table.get("board")):
                    raise GameError(
                        f"{command} disagrees with {_IN_HEADER[key]} or with an earlier {command}. "
                        "Delete the one that is out of date."
                    )
            except GameError as error:
                raise GameError(f"{self._path}, line {number}: {error}") from None
        return table


def _agree(key: str, first: object, second: object, board: object) -> bool:
    if key == "board":
        return set(parse_cards(first, "Board")) == set(parse_cards(second, "set_board"))
    if key not in _RANGES.values():
        return first == second
    errors = np.abs(range_weights(first, key) - range_weights(second, key))
    is_live = hands_without(parse_cards(board, "Board") if board else ())
    return bool((errors[is_live] <= _WEIGHT_ERROR).all())


def _number(word: str) -> float:
    if (number := read_number(word, GameError)) is None or number < 0 or "%" in word:
        raise GameError(f"{word!r:.40} is not a number of at least 0.")
    return number


def _node_id(words: Sequence[str]) -> str:
    """Each word is the mover's total over all streets, so one that is no higher checks or calls."""
    tokens, most = ["r:0"], 0.0
    for word in words:
        if (total := _number(word)) < most:
            raise GameError(f"{word} is under the {most:.15g} before it. Give totals for the hand.")
        tokens.append(f"b{total:.15g}" if total > most else "c")
        most = total
    return ":".join(tokens)
