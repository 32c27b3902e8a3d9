"""A folder of preflop ranges, whose files are named by position and action."""

import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tcfr import GameError
from tcfr.engine import Floats, parameter_path
from tcfr_games.holdem.cards.ranges import range_weights

# In turn before the flop.
POSITIONS = "UTG", "UTG1", "UTG2", "LJ", "MP", "HJ", "CO", "BTN", "SB", "BB"
_OTHER_NAMES = {"BU": "BTN", "BUTTON": "BTN", "CUTOFF": "CO", "HIJACK": "HJ", "LOJACK": "LJ"}
_OTHER_NAMES |= {"EP": "UTG"}
_CALLS = "call", "calls", "flat", "defend", "limp", "check"
_RAISES = "raise", "raises", "iso", "allin"
_LEVELS = {"open": 1, "opens": 1, "rfi": 1, "squeeze": 2}  # how many raises there then are
_WORD = re.compile(
    r"(?i)utg\+?[12]\b|utg\+?[12](?=_)|[2-6][ -]?b(?:et)?(?![a-z])|\d+(?:\.\d+)?(?:bb|x)?|[a-z]+"
)
_MOST_FILES = 100_000
# A table of six has other names for its first two seats in some folders.
_SIX_HANDED = {"UTG": "LJ", "LJ": "UTG", "HJ": "MP", "MP": "HJ"}


class PreflopMove(NamedTuple):
    position: str
    is_raise: bool  # or else a call or a check
    level: int  # how many raises there are once it is made
    size: float | None = None  # in big blinds

    def words(self) -> str:
        wager = "open" if self.level < 2 else f"{self.level + 1}bet"
        passive = "call" if self.level else "check" if self.position == "BB" else "limp"
        return f"{self.position} {wager if self.is_raise else passive}"


class _RangeFile(NamedTuple):
    path: Path
    move: PreflopMove
    rival: str | None  # the raiser whom it answers, if it names one
    others: frozenset[str]  # all the other players whom it names
    sizes: tuple[float, ...]  # of the raises up to it


def _words(text: str) -> list[str]:
    words = (re.sub("[ +-]", "", word) for word in _WORD.findall(text))
    named = ((_OTHER_NAMES.get(word.upper(), word.upper()), word.lower()) for word in words)
    return [name if name in POSITIONS else word for name, word in named]


def _move(position: str, word: str, level: int) -> PreflopMove | None:
    """What `word` means after so many raises; None if it is no action."""
    if size := re.fullmatch(r"([\d.]+)(bb|x)", word):
        return PreflopMove(position, True, level + 1, float(size[1]))
    if numbered := re.fullmatch(r"([2-6])b(et)?", word):
        return PreflopMove(position, True, int(numbered[1]) - 1)
    if word in _CALLS:
        return PreflopMove(position, False, 0 if word in ("limp", "check") else level)
    return (
        PreflopMove(position, True, _LEVELS.get(word, level + 1))
        if word in (*_RAISES, *_LEVELS)
        else None
    )


def _moves(words: Sequence[str]) -> tuple[list[PreflopMove], str | None]:
    """Each position that is followed by its action; and any position that ends the words alone."""
    moves, position = list[PreflopMove](), None
    for word in words:
        if word in POSITIONS:
            position = word
        elif position and (move := _move(position, word, moves[-1].level if moves else 0)):
            moves.append(move)
            position = None
    return moves, position


def parse_preflop(line: object) -> list[PreflopMove]:
    """Such as `"BTN open, BB 3bet, BTN call"`. It must leave two players."""
    words = [word for word in _words(str(line)[:1000]) if word != "fold"]
    moves, unfinished = _moves(words)
    if unfinished or 2 * len(moves) > len(words) or len(moves) < 2 or moves[-1].is_raise:
        raise GameError(
            f'preflop must be positions and actions that end in a call, such as "BTN open, BB '
            f'3bet, BTN call", not {line!r:.80}.'
        )
    return moves


def _is_earlier(first: str, second: str) -> bool:
    return POSITIONS.index(first) < POSITIONS.index(second)


def _answer(hero: str, rival: str | None, actions: Sequence[str]) -> PreflopMove | None:
    """The hero's move, from a name such as `BB vs BTN 3bet`, which may give the rival's too."""
    moves = [move for word in actions if (move := _move(hero, word, 1))]
    level = max((move.level for move in moves if move.is_raise), default=None)
    has_opened = bool(rival and _is_earlier(hero, rival))
    if any(not move.is_raise for move in moves):
        return PreflopMove(hero, False, 0 if "limp" in actions else level or 1 + has_opened)
    if "limp" in actions or level is None:
        return None
    level += has_opened and actions[-1] in _RAISES
    # The earlier position opens and 4-bets. A name with the other's raise alone gives no action.
    return PreflopMove(hero, True, level) if rival is None or level % 2 == has_opened else None


def _read_sequence(path: Path, moves: list[PreflopMove], hero: str) -> _RangeFile | None:
    """From a name that spells the betting out, such as `BTN_2.5bb_BB_call`."""
    moves = moves[: max((n + 1 for n, m in enumerate(moves) if m.position == hero), default=0)]
    raisers = [move.position for move in moves if move.is_raise and move.position != hero]
    others = frozenset(move.position for move in moves) - {hero}
    sizes = tuple(move.size for move in moves if move.size)
    return _RangeFile(path, moves[-1], [None, *raisers][-1], others, sizes) if moves else None


def _read_name(path: Path, name: str) -> _RangeFile | None:
    words = _words(name)
    moves, last = _moves(words)
    versus = next((place for place, word in enumerate(words) if word in ("v", "vs")), None)
    seats = [word for word in words[:versus] if word in POSITIONS]
    if not seats or "fold" in words[-2:]:
        return None
    if versus is None and len({move.position for move in moves}) > 1:
        return _read_sequence(path, moves, last or moves[-1].position)
    hero = seats[-1] if versus else [*(move.position for move in moves), *seats][0]
    rival = next((word for word in reversed(words) if word in POSITIONS and word != hero), None)
    # A size may be that of the stacks, as in `100bb/`, so it is no action beside a word.
    actions = [word for word in words if (known := _move(hero, word, 1)) and not known.size]
    move: PreflopMove | None
    if rival is None and versus is None and set(actions) <= {"open", "rfi", "raise", "limp"}:
        move = PreflopMove(hero, "limp" not in actions, int("limp" not in actions))
    else:
        move = _answer(hero, rival, actions)
    sizes = tuple(move.size for move in moves if move.size)
    return move and _RangeFile(path, move, rival, frozenset(filter(None, [rival])), sizes)


class RangeFolder:
    """Each file has the whole range with which a player makes one move, as range text."""

    def __init__(self, folder: object) -> None:
        self.path = path = parameter_path(folder, GameError)
        if not os.path.isdir(path):  # noqa: PTH112
            raise GameError(f"ranges must be a folder of range files, and {path} is not one.")
        paths = sorted(islice(path.rglob("*"), _MOST_FILES + 1))
        if len(paths) > _MOST_FILES:
            raise GameError(f"{path} has over {_MOST_FILES:,} files. Give the folder of one set.")
        texts = (p for p in paths if p.suffix.lower() in (".txt", ".rng") and p.name[0] != ".")
        names = ((p, p.relative_to(path).with_suffix("").as_posix()) for p in texts)
        self._files = [file for pair in names if (file := _read_name(*pair))]
        if not self._files:
            raise GameError(
                f"{path} has no range whose name gives a position and an action, such as "
                "BTN_open.txt or BB_vs_BTN_call.txt."
            )
        self.positions = {
            seat for file in self._files for seat in (file.move.position, *file.others)
        }

    def _seat(self, position: str) -> str:
        other = _SIX_HANDED.get(position)
        return other if other in self.positions and position not in self.positions else position

    def after(self, moves: Sequence[PreflopMove], position: str) -> Floats:
        """`[1326]`: the range with which the player at `position` makes their last of `moves`."""
        moves = [move._replace(position=self._seat(move.position)) for move in moves]
        hero = self._seat(position)
        moves = moves[: max(n for n, move in enumerate(moves) if move.position == hero) + 1]
        others = {move.position for move in moves} - {hero}
        rivals = [
            move.position
            for move in moves
            if move.position != hero and (move.is_raise or not moves[-1].level)
        ]
        sizes, rival = [move.size for move in moves if move.size], rivals[-1] if rivals else None

        def distance(file: _RangeFile) -> tuple[int, float]:
            pairs = zip(file.sizes, sizes, strict=False)
            return len(file.others ^ others), sum(abs(a - b) for a, b in pairs)

        fitting = (f for f in self._files if f.move[:3] == moves[-1][:3] and f.others <= others)
        files = sorted((file for file in fitting if file.rival in (None, rival)), key=distance)
        wanted = moves[-1].words() + (f" against {rival}" if rival else "")
        if not files:
            raise GameError(f"{self.path} has no range for {wanted}.")
        weights = range_weights(files[0].path.absolute(), wanted)
        for other in (file for file in files[1:] if distance(file) == distance(files[0])):
            if (range_weights(other.path.absolute(), wanted) != weights).any():
                raise GameError(
                    f"Both {files[0].path} and {other.path} could be the range for {wanted}."
                )
        return weights

    def on_the_flop(self, moves: Sequence[PreflopMove], player: int) -> Floats:
        """OOP's or IP's range, where the last two positions to act see the flop."""
        seats = list(dict.fromkeys(move.position for move in reversed(moves)))[:2]
        if len(seats) < 2:
            raise GameError("preflop must leave two players.")
        order = "SB", "BB", *POSITIONS
        return self.after(moves, sorted(seats, key=order.index)[player])
