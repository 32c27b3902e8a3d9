"""Reports at a line: a row for each game of a batch, each next card, or each class of hand."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from tcfr.errors import ConfigError, PolicyError, suggest
from tcfr.report.waiting import tell_of_wait
from tcfr.runs.folder import load
from tcfr.runs.solution import Solution
from tcfr_games.holdem.betting.lines import NotInThisGame, read_line
from tcfr_games.holdem.betting.rules import DEAL
from tcfr_games.holdem.betting.wagers import PLAYERS
from tcfr_games.holdem.cards.categories import DRAWS, MADE_HANDS, categories
from tcfr_games.holdem.cards.deck import Cards, card_name, card_names
from tcfr_games.holdem.display import report_views
from tcfr_games.holdem.display.grid import action_colours
from tcfr_games.holdem.spot.locks import player_named
from tcfr_games.holdem.spot.spot import Spot
from tcfr_games.holdem.study.board_weights import row_weights
from tcfr_games.holdem.study.reading import LineReader, reader_of
from tcfr_games.holdem.study.results import LEAST_FREQUENCY, LineResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType

_CLASSES = {"category": MADE_HANDS, "draw": DRAWS}
_KINDS = "row", "runout", *_CLASSES
_ACTION_ORDER = "fxcbra"


class Report(dict[str, list[Any]]):
    """Columns by name, as `pandas.DataFrame` takes them.

    Attributes:
      mean: each figure over all the rows together.
    """

    mean: Mapping[str, float] = {}
    by: str
    seats: Sequence[str] = PLAYERS  # those whose figures are drawn
    title: str
    mover: str | None = None

    def plot(self, out: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw each row's strategy, EVs and equities. Returns the figure."""
        return report_views.draw(self, out)

    def to_json(self) -> dict[str, Any]:
        actions = report_views.actions_of(self)
        colours = dict(zip(actions, action_colours(actions), strict=False))
        return {"columns": dict(self), "mean": self.mean, "colours": colours, "mover": self.mover}

    def in_text(self, limit: int | None) -> Sequence["RenderableType"]:
        return report_views.as_text(self, limit)


class _Sums(Counter[Any]):
    """Figures that are multiplied by their probability, so that rows add up."""

    def add(
        self, result: LineResult, weight: float, player: int, chosen: Any, is_raked: bool
    ) -> None:
        """Of the deals in which `player` holds one of the `chosen` hands, or None for any."""
        own = result.ranges[player]
        shares = np.nan_to_num(own.shares) * (1 if chosen is None else chosen)
        mass, part = weight * result.reach, shares.sum()

        def total(by_hand: Any, over: Any = shares) -> Any:
            return mass * (np.nan_to_num(by_hand) @ over)

        equity, ev, other = total(own.equity), total(own.ev), result.ranges[1 - player]
        their_ev = total(other.ev, np.nan_to_num(other.shares))
        if chosen is not None:  # the rake that is paid beside these hands alone is not known
            their_ev = np.nan if is_raked else mass * part * result.pot - ev
        self.update({"reach": mass * part, "pot": mass * part * result.pot})
        for seat, share, won in (
            (player, equity, ev),
            (1 - player, mass * part - equity, their_ev),
        ):
            self.update(
                {("ev", seat): won, ("equity", seat): share, ("due", seat): share * result.pot}
            )
        self["resolved"] |= result.resolved
        if result.player is not None and (chosen is None or player == result.player):
            over = shares if player == result.player else np.nan_to_num(other.shares)
            for action, played, values in zip(
                result.sizes, result.strategy, result.action_ev, strict=True
            ):
                self.update({("frequency", action): total(played, over)})
                self.update({("action_ev", action): total(played * values, over)})

    def figures(self, actions: Sequence[str]) -> dict[str, float]:
        def mean(above: Any, below: Any = "reach") -> float:
            return float(self[above] / self[below]) if self[below] > 0 else np.nan

        found = {"pot": mean("pot")}
        for name, above, below in (
            ("ev", "ev", ""),
            ("equity", "equity", ""),
            ("realisation", "ev", "due"),
        ):
            for seat, player in enumerate(PLAYERS):
                found[f"{player}_{name}"] = mean((above, seat), (below, seat) if below else "reach")
        found |= {f"frequency.{action}": mean(("frequency", action)) for action in actions}
        for action in actions:
            is_taken = found[f"frequency.{action}"] >= LEAST_FREQUENCY
            ev = mean(("action_ev", action), ("frequency", action))
            found[f"ev.{action}"] = ev if is_taken else np.nan
        return found


def report(
    solution: Any, line: str = "", by: str | None = None, player: int | str | None = None
) -> Report:
    """How often a line is reached, and what the players have and do there.

    Args:
      solution: of a hold'em spot; a batch's list of them; or a run folder.
      line: as for `result_at`. A card that it leaves out, or gives as `*`, takes every value. Hands
        or classes before a bar, as in `"top pair | x"`, narrow it to those.
      by: what has a row: each `row` of a batch, each `runout`, or each `category` or `draw` of
        hand. By default the first of these that there are several of.
      player: whose hands are classed; by default the one who acts.

    Example:
      >>> import tcfr
      >>> from tcfr_games.holdem import report
      >>> spot = dict(name="holdem", board="Kd8s5h3c2d", pot=100, stack=100, ip_range="QQ")
      >>> spot |= dict(oop_range="AA,JJ", river={"oop_bet": "a"})
      >>> columns = report(tcfr.solve(spot, target="0.01%"))
      >>> columns["category"], [round(share, 1) for share in columns["frequency.a"]]
      (['overpair', 'underpair'], [1.0, 0.5])
    """
    if not isinstance(line, str):
        raise PolicyError(f"A line is a text such as 'x b50', not {line!r:.80}.")
    given = load(solution) if isinstance(solution, str | os.PathLike) else solution
    solutions = list(given) if isinstance(given, list | tuple) else [given]
    if not solutions:
        raise PolicyError("report needs at least one solution.")
    if len({each.setting_index for each in solutions if isinstance(each, Solution)}) > 1:
        raise PolicyError("A report is of one setting of a sweep. Choose it, as with --setting 0.")
    by = None if by is None else str(by).strip().lower()
    if by not in (None, *_KINDS):
        raise ConfigError(f"by cannot be {by!r:.40}. {suggest(by or '', _KINDS)}")
    seat = None if player is None else player_named(player, PolicyError)
    rows, whole, described = defaultdict[Any, _Sums](_Sums), _Sums(), list[dict[str, Any]]()
    weights = row_weights(solutions)
    total_weight = sum(weights) or 1
    gone: PolicyError | None = None
    mover = None
    seats, (hands, _, actions) = set[str](), line.rpartition("|")
    for index, (each, weight) in enumerate(zip(solutions, weights, strict=True)):
        if solutions[1:]:
            tell_of_wait(f"Reading row {index + 1:,} of {len(solutions):,}")
        reader, share = reader_of(each, "report"), weight / total_weight
        described.append(_described(each, index, reader.spot))
        try:
            by = by or ("row" if solutions[1:] else _usual_kind(reader.spot, actions))
            is_raked = reader.spot.is_raked
            for key, result, whose, among in _cells(reader, actions, by, seat, not hands):
                named = result.ranges[whose].among(hands) if hands.strip() else None
                chosen = among if named is None else named if among is None else named & among
                # A game's own figures stand even if its weight is zero.
                seats.add(PLAYERS[whose])
                mover = mover if result.player is None else PLAYERS[result.player].upper()
                row = rows[index if by == "row" else key]
                row.add(result, 1 if by == "row" else share, whose, chosen, is_raked)
                if by not in _CLASSES or key == 0:
                    whole.add(result, share, whose, named, is_raked)
        except NotInThisGame as error:
            gone = gone or error
        except PolicyError as error:
            where = f"Row {described[-1]['row']}: " if solutions[1:] else ""
            raise PolicyError(f"{where}{error}") from None
    if gone and not rows:
        raise gone
    assert by is not None
    found = _assembled(rows, whole, described, weights, by, line)
    found.mover = mover
    found.seats = sorted(seats) if by in _CLASSES else PLAYERS
    return found


def _table(solution: object) -> Any:
    return solution.config["game"] if isinstance(solution, Solution) else {}


def _described(solution: Any, index: int, spot: Spot) -> dict[str, Any]:
    row = solution.row if isinstance(solution, Solution) else None
    found = {"row": index if row is None else row, "label": _table(solution).get("label")}
    return found | {"board": card_names(spot.board), "weight": _table(solution).get("weight", 1)}


def _usual_kind(spot: Spot, line: str) -> str:
    node, cards = read_line(spot.tree, line, spot.undealt, True, spot.measure)
    return "runout" if None in cards or spot.tree.nodes[node].kind == DEAL else "category"


def _cells(
    reader: LineReader, line: str, by: str, seat: int | None, is_symmetric: bool
) -> Iterator[tuple[Any, LineResult, int, Any]]:
    """For each run-out and class: its row's key, the result, and a player's hands that count."""
    spot = reader.spot
    node, cards = read_line(spot.tree, line, spot.undealt, True, spot.measure)
    if by == "runout" and spot.tree.nodes[node].kind == DEAL:
        node, cards = node + 1, (*cards, None)
    if by == "runout" and None not in cards:
        advice = "End it with a street, as in 'x x', or write * for a card, as in 'x x / * x'"
        cause = advice if spot.num_stages > 1 else "This spot begins on the river"
        raise PolicyError(f"The line {line!r} leaves no card to come. {cause}.")
    is_open = [place for place, card in enumerate(cards) if card is None]
    for alike in _runouts(spot, cards, is_symmetric):
        result = reader.result(node, alike[0])
        player = (result.player or 0) if seat is None else seat
        for dealt in alike:
            if by in _CLASSES:
                own = result.ranges[player]
                classes = categories(own.board)
                places = (classes.made if by == "category" else classes.draw)[own.numbers]
                yield from (
                    (key, result, player, places == key) for key in range(len(_CLASSES[by]))
                )
            else:
                yield dealt[is_open[-1]] if is_open else None, result, player, None


def _runouts(spot: Spot, cards: Sequence[int | None], merges: bool) -> Iterable[list[Cards]]:
    """All that fit; if it `merges`, in sets that differ only by suits."""
    found = defaultdict(list)
    for dealt in product(*(spot.undealt if card is None else [card] for card in cards)):
        if len(set(dealt)) == len(dealt):
            found[spot.stored_outcome(dealt, len(dealt))[0] if merges else dealt].append(dealt)
    return found.values()


def _assembled(
    rows: dict[Any, _Sums],
    whole: _Sums,
    described: list[dict[str, Any]],
    weights: Sequence[float],
    by: str,
    line: str,
) -> Report:
    found = Report()
    if by == "row":
        keys = list(range(len(described)))
        found |= {name: [row[name] for row in described] for name in described[0]}
        if not any(found["label"]):
            del found["label"]
    elif by == "runout":
        keys = sorted(rows, reverse=True)
        found["card"] = list(map(card_name, keys))
    else:
        keys = sorted(key for key, sums in rows.items() if sums["reach"] > 0)
        found[by] = [_CLASSES[by][key] for key in keys]
    named = {key[1] for sums in rows.values() for key in sums if key[0] == "frequency"}
    actions = sorted(named, key=lambda a: (_ACTION_ORDER.index(a[0]), float(a[1:-1] or 0)))
    found["reach"] = [float(rows[key]["reach"]) for key in keys]
    masses = np.multiply(found["reach"], weights if by == "row" else 1)
    found["share"] = (masses / (masses.sum() or np.nan)).tolist()
    figures, means = [rows[key].figures(actions) for key in keys], whole.figures(actions)
    found |= {name: [row[name] for row in figures] for name in means}
    found["resolved"] = [bool(rows[key]["resolved"]) for key in keys]
    found.mean, found.by = {"reach": float(whole["reach"]), **means}, by
    where = f"after {' '.join(line.split())}" if line.strip() else "at the start"
    found.title = (
        f"{described[0]['board'] if len(described) == 1 else f'{len(described):,} games'}, {where}"
    )
    return found
