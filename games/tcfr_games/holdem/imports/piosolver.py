"""Read PioSOLVER's tree config: one `#Key#value` a line, and then perhaps a script."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from tcfr.csv_file import read_number
from tcfr.errors import GameError
from tcfr.game.earlier_rules import uses_earlier_rules
from tcfr_games.holdem.betting.chips import choose_chip
from tcfr_games.holdem.betting.edits import Edits, IfThere, edited_tree, parse_edits
from tcfr_games.holdem.betting.pio_lines import SizePath, pio_size
from tcfr_games.holdem.betting.tree import BettingNode
from tcfr_games.holdem.betting.wagers import PLAYERS, STREETS
from tcfr_games.holdem.cards.deck import parse_cards
from tcfr_games.holdem.imports.pio_script import PioScript, is_command

_ADD_IT = "Add it, as True or False"
_OR_SCRIPT = "Or save the tree with its script, whose add_line commands spell it out"
_OFF = r"(?i)(false|0|0\.0*|\\+[0n]|\s)*"
# The details of a switch, which mean nothing while it is off.
_DETAILS = (
    r"cap|capmode|capperstreet|icm\.(?!enabled).*|unified\w*|mergesimilarbetsthreshold"
    r"|rake\.(fraction|cap)"
)
# Keys that only shape the tree, so that a script's lines settle them.
_OF_THE_TREE = (
    r"(flop|turn|river)config(ip)?\..*|cap\w*|(use)?unified\w*|(removed|extra)lines\w*"
    r"|mergesimilar\w*|force\w*bet|(add)?allin\w*|minimumbetsize"
)


class _Settings:
    """A key is forgotten once it has been taken, so that what is left is what was not honoured."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.left = path, dict[str, tuple[int, str, str]]()
        self.commands, key = list[tuple[int, str]](), None
        for number, line in enumerate(text.split("\n"), 1):
            if found := re.fullmatch(r"\s*#([^#\s][^#]*?)\s*#(.*)", line):
                key, value = found[1].lower(), found[2].strip()
                if self.left.setdefault(key, (number, found[1], value))[2] != value:
                    raise GameError(f"{path}, line {number}: {found[1]} is set twice.")
            elif is_command(line):
                key = None
                self.commands.append((number, line))
            elif key in ("range0", "range1") and not line.lstrip().startswith("#"):
                at, name, value = self.left[key]  # a long line that was wrapped
                self.left[key] = at, name, f"{value} {line.strip()}".strip()
            elif re.match(r"\s*([^#\s]|#\w+\.\w)", line):
                raise GameError(
                    f"{path}, line {number}: {line.strip()[:40]!r} is not a #Key#value, nor a "
                    "command."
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
        return list(map(pio_size, re.findall(r"[^\s,;]+", self.text(key))))

    def paths(self, key: str) -> list[str]:
        paths = map(SizePath, re.split(r"\\+0", self.text(key)))
        return [path for path in paths if path.steps]


def _percent(number: float) -> str:
    return f"{number:.15g}%"


def pio_tree(path: Path, text: str) -> dict[str, Any]:
    """The parameters of `holdem`."""
    given = _Settings(path, text)
    texts = {"board": "Board", "oop_range": "Range0", "ip_range": "Range1"}
    table: dict[str, Any] = {key: given.text(name) or None for key, name in texts.items()}
    table |= {"pot": given.number("Pot"), "stack": given.number("EffectiveStacks")}
    if given.text("Type").lower() not in ("", "nolimit"):
        raise given.fault("Type", "must be NoLimit")
    if not (given.text("Rake.Enabled") or re.fullmatch(_OFF, given.text("Rake.Fraction"))):
        raise given.fault("Rake.Fraction", f"is set, but Rake.Enabled is missing. {_ADD_IT}")
    if given.is_on("Rake.Enabled"):
        table |= _rake(given)
    given.text("TreeBuilding")
    script = PioScript(path, given.commands)
    table = _without_blanks(script.with_header(table))
    cards = len(parse_cards(table.get("board", "2c3c4c"), f"{path}: Board"))
    if not script.spells_out_tree:
        table |= _tree_keys(given, cards)
        _refuse_the_rest(given, _DETAILS)
        table["remove_lines"] += script.removed
        return _without_blanks(table)
    _refuse_the_rest(given, f"{_DETAILS}|{_OF_THE_TREE}")
    by_lines = table | {"add_lines": script.added, "remove_lines": script.removed}
    # The header's sizes give the wagers their names, so they serve if they give the same tree.
    with suppress(GameError):
        by_sizes = _without_blanks(table | _tree_keys(given, cards))
        if _tree_nodes(by_sizes, cards) == _tree_nodes(by_lines, cards):
            return by_sizes
    return _without_blanks(by_lines)


def _without_blanks(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value not in (None, [], {})}


def _tree_nodes(table: dict[str, Any], board_cards: int) -> tuple[BettingNode, ...]:
    keys = {"pot": None, "stack": None, "convention": "piosolver"} | table
    chip, rules = choose_chip(keys, board_cards)
    edits = parse_edits(rules, chip, *(table.get(key, ()) for key in Edits._fields))
    return edited_tree(rules, chip, edits)[0].nodes


def _tree_keys(given: _Settings, board_cards: int) -> dict[str, Any]:
    keys: dict[str, Any] = {"min_bet": given.number("MinimumBetsize") or None}
    if threshold := given.number("AllinThreshold"):
        keys["all_in_threshold"] = _percent(min(threshold, 100))
    most = given.number("AddAllinOnlyIfLessThanThisTimesThePot")
    for name, cap in zip(STREETS, _caps(given), strict=True):
        keys[name] = _street(given, name, f"a<{_percent(most)}" if most else "a")
        keys[name] |= {"cap": cap} if cap else {}
    if given.is_on("MergeSimilarBets"):
        keys["merge_sizes"] = _percent(given.number("MergeSimilarBetsThreshold") or 0)
    return keys | _edits(given, board_cards)


def _caps(given: _Settings) -> list[int]:
    """For each street; 0 for none."""
    has_one_cap = not re.fullmatch(_OFF, given.text("Cap"))
    if has_one_cap and not given.text("CapEnabled"):
        raise given.fault("Cap", f"is set, but CapEnabled is missing. {_ADD_IT}")
    if not given.is_on("CapEnabled"):
        return [0] * len(STREETS)
    if has_one_cap or given.text("CapMode").lower() not in ("", "nolimit"):
        key = "Cap" if has_one_cap else "CapMode"
        raise given.fault(
            "CapEnabled",
            f"is switched on, and tcfr cannot honour its {key}. Use CapPerStreet with the CapMode "
            f"NoLimit. {_OR_SCRIPT}",
        )
    if re.fullmatch(_OFF, text := given.text("CapPerStreet")):
        return [0] * len(STREETS)
    caps = re.sub(r"\\+n|,", " ", text).split()
    if len(caps) != len(STREETS) or not all(re.fullmatch("[0-9]{1,3}", cap) for cap in caps):
        raise given.fault("CapPerStreet", f"must read as 3\\n3\\n0 does, not {text:.40}")
    return list(map(int, caps))


def _street(given: _Settings, street: str, all_in: str) -> dict[str, str]:
    """An empty list allows no such wager, not even the all-in that is added to the others."""
    sizes, is_unified = {}, given.is_on("UseUnifiedRaiseAfterRaise")
    if is_unified and not given.sizes("UnifiedRaiseAfterRaise"):
        raise given.fault("UseUnifiedRaiseAfterRaise", "is on, but UnifiedRaiseAfterRaise is empty")
    for player, table in zip(PLAYERS, (f"{street}Config", f"{street}ConfigIP"), strict=True):
        keys = {f"{player}_bet": f"{table}.BetSize", f"{player}_raise": f"{table}.RaiseSize"}
        keys |= {"donk": f"{table}.DonkBetSize"} if player == "oop" else {}
        keys |= {f"{player}_after_raise": "UnifiedRaiseAfterRaise"} if is_unified else {}
        added = [all_in] * given.is_on(f"{table}.AddAllin")
        for key, name in keys.items():
            listed = given.sizes(name)
            sizes[key] = ", ".join([*listed, *added]) if listed else "none"
    return sizes


def _rake(given: _Settings) -> dict[str, Any]:
    share, cap = given.number("Rake.Fraction") or 0, given.number("Rake.Cap")
    if given.text("Rake.Fraction").endswith("%"):
        share /= 100
    if share >= 1:
        raise given.fault("Rake.Fraction", f"must be a fraction under 1, not {share:g}")
    if share and cap == 0 and not uses_earlier_rules():
        raise given.fault(
            "Rake.Cap",
            "is 0, which could mean no rake or no cap. Give a cap, or set Rake.Enabled to False",
        )
    return {"rake": _percent(100 * share), "rake_cap": cap}


def _edits(given: _Settings, board_cards: int) -> dict[str, list[str]]:
    removed: list[str] = []
    for deals, street in enumerate(STREETS, 3 - board_cards):
        if given.is_on(f"{street}ConfigIP.Dont3bet") and deals >= 0:
            removed.append(IfThere("** / " * deals + "x b r r"))
    oop_bets, ip_bets = given.is_on("ForceOOPBet"), given.is_on("ForceIPBet")
    if oop_bets and ip_bets:
        raise given.fault("ForceIPBet", "and ForceOOPBet cannot both be on")
    removed += ["x"] * oop_bets + ["x x"] * ip_bets + given.paths("RemovedLines_2")
    added = given.paths("ExtraLines_2")
    return {"add_lines": added, "force_lines": ["x"] * ip_bets, "remove_lines": removed}


def _refuse_the_rest(given: _Settings, harmless: str) -> None:
    for key, (_, _, value) in given.left.items():
        if not (re.fullmatch(_OFF, value) or re.fullmatch(harmless, key)):
            advice = f". {_OR_SCRIPT}" * bool(re.fullmatch(_OF_THE_TREE, key))
            raise given.fault(
                key, f"is switched on, and tcfr cannot honour it. Turn it off{advice}"
            )
