"""One person's games against a run's policy. Only what that person may see leaves this module."""

import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar

from tcfr.errors import PolicyError, RunError, TcfrError
from tcfr.form.compiled import LoadedGame
from tcfr.game.protocol import (
    CHANCE,
    TERMINAL,
    HasScene,
    HasWords,
    TakesAmounts,
    action_name,
    offers,
)
from tcfr.mccfr.policy import check_one_thinks, policy_of, saved_game
from tcfr.report.views import Opponent, view_for
from tcfr.runs.folder import RunFolder, load
from tcfr.runs.solution import Solution, headline

T = TypeVar("T")
_MOST_LOGGED = 200


class BotVersion(NamedTuple):
    """One checkpoint's policy."""

    opponent: Opponent
    title: str
    caption: str


class Bot:
    """A run's policy.

    Args:
      game: by default the one that the run names.
      row, setting: which solution of a batch or a sweep.
      network: a deep run's own module.
      seconds: that an agent may think about a decision.
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        game: LoadedGame | None = None,
        row: int | None = None,
        setting: int | None = None,
        network: str | None = None,
        seconds: float | None = None,
    ) -> None:
        self._folder, self._wanted = RunFolder(run), (row, setting)
        self._options = network, seconds
        self._steps = self._folder.steps()
        solution = self._solution()
        check_one_thinks([solution], seconds)
        table, advice = solution.config["game"], "Name it, or its config, with --game."
        self._game = cache(lambda: game or saved_game(table, advice))
        self._version = self._version_of(solution)

    def _solution(self) -> Solution:
        loaded = load(self._folder.path)
        matching: list[Solution] = [
            each
            for each in (loaded if isinstance(loaded, list) else [loaded])
            if all(
                wanted in (None, found)
                for wanted, found in zip(self._wanted, (each.row, each.setting_index), strict=True)
            )
        ]
        if len(matching) != 1:
            raise RunError(
                f"{len(matching):,} solutions of {self._folder.path} fit. Choose one with --row "
                "and --setting, which count from 0."
            )
        return matching[0]

    def _version_of(self, solution: Solution) -> BotVersion:
        def game() -> LoadedGame:
            about = {"game": solution.config["game"], "game_hash": solution.game_hash}
            if (loaded := self._game()).content_hash != solution.game_hash:
                is_exact = solution.last_iterate is not None
                loaded = loaded.range_game() if is_exact else loaded.history_form()
            return loaded.check_is_game_of(about)

        policy = policy_of(solution, *self._options)
        opponent = view_for(policy.family).opponent(solution, policy, game)
        measure, figure = headline(solution)
        caption = f"iteration {solution.iterations:,}, {measure.replace('_', ' ')} {figure:.3g}"
        return BotVersion(opponent, str(solution.config["game"]["name"]), caption)

    def newest(self) -> BotVersion:
        """One that cannot be read leaves the one before in play, and is tried again."""
        if (steps := self._folder.steps())[-1:] != self._steps[-1:]:
            with suppress(RunError, PolicyError):
                self._version = self._version_of(self._solution())
                self._steps = steps
        return self._version


class Refused(TcfrError):
    """A request that the game's rules do not allow."""


class PlaySession:
    """The person takes each seat in turn, and the bot takes all the others.

    Args:
      record: is given the person's seat and the line of each hand that ends.
    """

    def __init__(
        self,
        version: BotVersion,
        generator: random.Random,
        hands: int = 0,
        record: Callable[[str], None] | None = None,
    ) -> None:
        self._generator, self._record = generator, record
        self._turn, self._hands = 0, hands
        self._won = 0.0
        self._deal(version)

    def _deal(self, version: BotVersion) -> None:
        self._version, self._game = version, version.opponent.game
        self._seat = self._hands % self._game.num_players
        self._state = self._game.initial_state()
        self._log: list[tuple[int, str]] = []
        self._thoughts: list[dict[str, Any]] = []
        self._play_on()

    def _named_actions(self) -> dict[str, Any]:
        game, state = self._game, self._state
        return {action_name(game, state, action): action for action in game.actions(state)}

    def _legal_name(self, name: object) -> str | None:
        if not isinstance(name, str):
            return None
        if offers(self._game, TakesAmounts):
            return self._game.action_named(self._state, name)
        return name if name in self._named_actions() else None

    def _words(self, name: str) -> str:
        return str(self._game.in_words(name)) if offers(self._game, HasWords) else name

    def _take(self, name: str) -> None:
        self._log.append((self._game.player(self._state), self._words(name)))
        self._state = self._game.next_state(self._state, self._named_actions().get(name, name))

    def _drawn(self, pairs: Mapping[T, float] | Iterable[tuple[T, float]]) -> T:
        options, weights = zip(
            *(pairs.items() if isinstance(pairs, Mapping) else pairs), strict=True
        )
        drawn: T = self._generator.choices(options, list(map(float, weights)))[0]
        return drawn

    def _play_on(self) -> None:
        game = self._game
        while (player := game.player(self._state)) not in (self._seat, TERMINAL):
            if player == CHANCE:
                outcome = self._drawn(game.chance_outcomes(self._state))
                self._state = game.next_state(self._state, outcome)
                continue
            shares, advantages = self._version.opponent.advice(self._state)
            chosen = self._drawn(shares)
            rows = [
                {
                    "label": self._words(name),
                    "probability": share,
                    "advantage": advantages.get(name),
                }
                | {"chosen": name == chosen}
                for name, share in shares.items()
            ]
            self._thoughts.append({"infoset": game.infoset(self._state), "actions": rows})
            self._take(chosen)
        if player == TERMINAL:
            self._hands += 1
            self._won += float(game.payoffs(self._state)[self._seat])
            if self._record:
                self._record(f"{self._seat}: {game.line(self._state)}\n")

    @property
    def _is_over(self) -> bool:
        return bool(self._game.player(self._state) == TERMINAL)

    def _check_turn(self, turn: object) -> None:
        if turn != self._turn:
            raise Refused("The game has moved on since this page was drawn.")

    @contextmanager
    def _as_one_step(self) -> Iterator[None]:
        """Undone if the bot fails, or the person would be left in its seat."""
        before = {
            key: value.copy() if isinstance(value, list) else value
            for key, value in vars(self).items()
        }
        try:
            yield
        except BaseException:
            vars(self).update(before)
            raise
        self._turn += 1

    def move(self, turn: object, name: object) -> None:
        self._check_turn(turn)
        if self._is_over:
            raise Refused("This hand is over.")
        if (legal := self._legal_name(name)) is None:
            raise Refused("That action is not legal here.")
        with self._as_one_step():
            self._take(legal)
            self._play_on()

    def deal(self, turn: object, version: BotVersion) -> None:
        self._check_turn(turn)
        if not self._is_over:
            raise Refused("Finish this hand first.")
        with self._as_one_step():
            self._deal(version)

    def seen(self, panel: bool) -> dict[str, Any]:
        game, state, is_over = self._game, self._state, self._is_over
        is_poker = offers(game, HasScene)
        # In another game the bot's moves may be secret. An infoset says all that may be known.
        log = [entry for entry in self._log if panel or is_poker or entry[0] == self._seat]
        names = [] if is_over else self._named_actions()
        return {
            "title": self._version.title,
            "caption": self._version.caption,
            "turn": self._turn,
            "seat": self._seat,
            "players": game.num_players,
            "hands": self._hands,
            "won": self._won,
            "result": float(game.payoffs(state)[self._seat]) if is_over else None,
            "infoset": None if is_over or is_poker else game.infoset(state),
            "actions": [{"name": name, "label": self._words(name)} for name in names],
            "amounts": game.amounts(state) if offers(game, TakesAmounts) and not is_over else None,
            "log": log[-_MOST_LOGGED:],
            "scene": self._scene(panel) if is_poker else None,
            "thoughts": self._thoughts[-_MOST_LOGGED:] if panel else None,
        }

    def _scene(self, panel: bool) -> dict[str, Any]:
        scene = self._game.scene(self._state)
        hands = [
            list(hand) if panel or player in (self._seat, *scene.shown) else [None] * len(hand)
            for player, hand in enumerate(scene.hands)
        ]
        return dict(scene._replace(hands=hands)._asdict())
