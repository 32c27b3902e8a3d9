"""Read PioSOLVER's tree config: one `#Key#value` a line."""

import re
import warnings
from pathlib import Path
from typing import Any

from tcfr.csv_file import read_number
from tcfr.errors import GameError
from tcfr_games.holdem.betting.edits import IfThere
from tcfr_games.holdem.betting.wagers import PLAYERS, STREETS
from tcfr_games.holdem.cards.deck import parse_cards

_OFF = r"(?i)(false|0|0\.0*|\\+[0n]|\s)*"
# The details of a switch, which mean nothing while it is off.
_DETAILS = (
    r"cap|capmode|capperstreet|icm\.(?!enabled).*|unified\w*|mergesimilarbetsthreshold"
    r"|rake\.(fraction|cap)"
)
_INSTEAD = {
    "cap": "max_raises",
    "removedlines": "remove_lines",
    "extralines": "add_lines",
}


class _Settings:
    """A key is forgotten once it has been taken, so that what is left is what was not honoured."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.left = path, dict[str, tuple[int, str, str]]()
        key = None
        for number, line in enumerate(text.split("\n"), 1):
            if found := re.fullmatch(r"\s*#([^#\s][^#]*?)\s*#(.*)", line):
                key, value = found[1].lower(), found[2].strip()
                if self.left.setdefault(key, (number, found[1], value))[2] != value:
                    raise GameError(f"{path}, line {number}: {found[1]} is set twice.")
            elif key in ("range0", "range1") and not line.lstrip().startswith("#"):
                at, name, value = self.left[key]  # a long line that was wrapped
                self.left[key] = at, name, f"{value} {line.strip()}".strip()
            elif re.match(r"\s*([^#\s]|#\w+\.\w)", line):
                raise GameError(
                    f"{path}, line {number}: {line.strip()[:40]!r} is not a #Key#value. Of a "
                    "script, keep only those lines."
                )
        self._all = dict(self.left)

    def fault(self, key: str, cause: str) -> GameError:
        number, name, _ = self._all[key.lower()]
        return GameError(f"{self.path}, line {number}: {name} {cause}.")

    def text(self, key: str) -> str:
        self.left.pop(key.lower(), None)
        return self._all.get(key.lower(), (0, "", ""))[2]

    def is_on(self, key: str) -> bool:
        if (value := self.text(key).lower()) not in ("true", "false", ""):
            raise self.fault(key, f"must be True or False, not {value[:40]!r}")
        return value == "true"

    def number(self, key: str) -> float | None:
        if not (value := self.text(key)):
            return None
        try:
            number = read_number(value.removesuffix("%"), ValueError)
        except ValueError as error:
            raise self.fault(key, f"is in doubt: {str(error).rstrip('.')}") from None
        if number is None or number < 0 or value.count("%") > 1:
            raise self.fault(key, f"must be a number of at least 0, not {value[:40]!r}")
        return number

    def sizes(self, key: str) -> list[str]:
        """A bare number is a percentage."""
        words = re.findall(r"[^\s,;]+", self.text(key))
        return [word + "%" * bool(re.fullmatch(r"[\d.]+", word)) for word in words]


def _percent(number: float) -> str:
    return f"{number:.15g}%"


def pio_tree(path: Path, text: str) -> dict[str, Any]:
    """The parameters of `holdem`."""
    given = _Settings(path, text)
    texts = {"board": "Board", "oop_range": "Range0", "ip_range": "Range1"}
    table: dict[str, Any] = {key: given.text(name) or None for key, name in texts.items()}
    table |= {"pot": given.number("Pot"), "stack": given.number("EffectiveStacks")}
    table |= {"min_bet": given.number("MinimumBetsize") or None}
    if threshold := given.number("AllinThreshold"):
        table["all_in_threshold"] = _percent(min(threshold, 100))
    most = given.number("AddAllinOnlyIfLessThanThisTimesThePot")
    table |= {
        name: _street(given, name, f"a<{_percent(most)}" if most else "a") for name in STREETS
    }
    if given.is_on("MergeSimilarBets"):
        table["merge_sizes"] = _percent(given.number("MergeSimilarBetsThreshold") or 0)
    for detail, switch in (("Rake.Fraction", "Rake.Enabled"), ("Cap", "CapEnabled")):
        if not (given.text(switch) or re.fullmatch(_OFF, given.text(detail))):
            raise given.fault(detail, f"is set, but {switch} is missing. Add it, as True or False")
    if given.is_on("Rake.Enabled"):
        table |= _rake(given)
    table |= _edits(given, len(parse_cards(table["board"] or "2c3c4c", f"{path}: Board")))
    _refuse_the_rest(given)
    return {key: value for key, value in table.items() if value not in (None, [], {})}


def _street(given: _Settings, street: str, all_in: str) -> dict[str, str]:
    """An empty list allows no such wager, not even the all-in that is added to the others."""
    sizes = {}
    for player, table in zip(PLAYERS, (f"{street}Config", f"{street}ConfigIP"), strict=True):
        keys = {f"{player}_bet": "BetSize", f"{player}_raise": "RaiseSize"}
        added = [all_in] * given.is_on(f"{table}.AddAllin")
        for key, name in (keys | ({"donk": "DonkBetSize"} if player == "oop" else {})).items():
            listed = given.sizes(f"{table}.{name}")
            sizes[key] = ", ".join([*listed, *added]) if listed else "none"
    return sizes


def _rake(given: _Settings) -> dict[str, Any]:
    share, cap = given.number("Rake.Fraction") or 0, given.number("Rake.Cap")
    if given.text("Rake.Fraction").endswith("%"):
        share /= 100
    if share >= 1:
        raise given.fault("Rake.Fraction", f"must be a fraction under 1, not {share:g}")
    if share and cap == 0:
        warnings.warn(f"{given.path}: Rake.Cap is 0, so no rake is taken.", stacklevel=1)
    return {"rake": _percent(100 * share), "rake_cap": cap}


def _edits(given: _Settings, board_cards: int) -> dict[str, list[str]]:
    removed: list[str] = []
    for deals, street in enumerate(STREETS, 3 - board_cards):
        if given.is_on(f"{street}ConfigIP.Dont3bet") and deals >= 0:
            removed.append(IfThere("** / " * deals + "x b r r"))
    oop_bets, ip_bets = given.is_on("ForceOOPBet"), given.is_on("ForceIPBet")
    if oop_bets and ip_bets:
        raise given.fault("ForceIPBet", "and ForceOOPBet cannot both be on")
    removed += ["x"] * oop_bets + ["x x"] * ip_bets
    return {"force_lines": ["x"] * ip_bets, "remove_lines": removed}


def _refuse_the_rest(given: _Settings) -> None:
    given.text("TreeBuilding")
    if given.text("Type").lower() not in ("", "nolimit"):
        raise given.fault("Type", "must be NoLimit")
    is_capped = any(not re.fullmatch(_OFF, given.text(key)) for key in ("Cap", "CapPerStreet"))
    is_capped |= given.text("CapMode").lower() not in ("", "nolimit")
    switched_on = ["capenabled"] * (given.is_on("CapEnabled") and is_capped)
    switched_on += [
        key
        for key, (_, _, value) in given.left.items()
        if not (re.fullmatch(_OFF, value) or re.fullmatch(_DETAILS, key))
    ]
    for key in switched_on:
        instead = next((new for old, new in _INSTEAD.items() if key.startswith(old)), None)
        advice = f", and set {instead} in the config that `tcfr export` writes" * bool(instead)
        raise given.fault(key, f"is switched on, and tcfr cannot honour it. Turn it off{advice}")
