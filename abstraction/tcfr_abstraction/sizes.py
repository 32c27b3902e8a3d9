"""The keys that choose a few of a game's wagers, for a blueprint or a lookahead."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

from tcfr.errors import ConfigError, GameError
from tcfr.runs.settings import SolverSettings
from tcfr_games.holdem.betting import Betting
from tcfr_games.holdem.lines import write_line
from tcfr_games.holdem.sizes import parse_sizes, parse_street
from tcfr_games.holdem.tree import betting_tree
from tcfr_games.holdem.wagers import STREETS, Rules

ALL_STREETS = ("preflop", *STREETS)
SIZE_KEYS = ("sizes", *ALL_STREETS)
_EARLY = {"bet": "50%,100%", "raise": "100%", "reraise": "a"}
_LATE = {"bet": "50%,100%", "raise": "a"}


def usual_rules(real: Rules) -> Rules:
    """Small enough for a turn to be solved in seconds."""
    if real.any_amount:
        streets = tuple(map(parse_street, (_EARLY, _EARLY, _LATE, _LATE), ALL_STREETS))
        return replace(real, streets=streets, any_amount=False, add_all_in=Fraction(real.stack))
    all_in = parse_sizes("a", "raise")
    if all_in[0] not in real.streets[0].donk:
        return real
    early = (street._replace(reraises=all_in) for street in real.streets[:2])
    late = (street._replace(raises=(all_in, all_in)) for street in real.streets[2:])
    return replace(real, streets=(*early, *late))


class SizeSettings(SolverSettings):
    sizes: Any = None
    preflop: Any = None
    flop: Any = None
    turn: Any = None
    river: Any = None

    def abstract_rules(self, real: Rules, start: Betting, usual: Rules) -> Rules:
        """`usual`, with the sizes that are set."""
        streets, shared = [], self.sizes is not None and {"bet": self.sizes, "raise": self.sizes}
        try:
            for name, own in zip(ALL_STREETS[-len(real.streets) :], usual.streets, strict=True):
                given = getattr(self, name)
                if given is not None or shared:
                    own = parse_street(shared if given is None else given, name)
                streets.append(own)
        except GameError as error:
            raise ConfigError(str(error)) from None
        capped = (
            own._replace(most_wagers=whole.most_wagers)
            for own, whole in zip(streets, real.streets, strict=True)
        )
        rules = replace(usual, streets=tuple(capped), within=real)
        self._check_sizes_exist(rules, start)
        return rules

    def _check_sizes_exist(self, rules: Rules, start: Betting) -> None:
        """Each first bet that is asked for must be the game's. Raises are simply left out."""
        tree, free = betting_tree(rules, start), replace(rules, within=None)
        names = ALL_STREETS[-len(rules.streets) :]
        for node, state in enumerate(tree.bettings(rules, start)):
            is_set = self.sizes is not None or getattr(self, names[state.stage]) is not None
            if is_set and state.kind >= 0 and not (state.wagers or state.oop_called):
                for action in sorted(set(state.actions(free)) - set(tree.actions(node))):
                    line = f"{write_line(tree, node)} {action}".strip()
                    raise ConfigError(
                        f"The solver's sizes give the line {line!r}, which the game lacks. An "
                        "abstraction can only leave wagers out."
                    )
