import jax
import numpy as np
import pytest

import tcfr
from tcfr.cfr.best_response import counterfactual_values
from tcfr.cfr.programs import programs
from tcfr.subgame import public_states, refine
from tcfr.subgame.gadgets import GADGETS, gadget_game
from tcfr_games.holdem import parse_range
from tcfr_games.holdem.subgames.splitting import SpotSplit
from tests.plain_holdem import both_games
from tests.states import random_state

# Hearts and spades are alike, so the spot is folded by suits and the enumerated game is not.
DECK, BOARD = "AsAhKsKhQsQhJsJhTsTh9s9h", "QsQh9s9h"
RANGES = parse_range("AKs:0.3,JTs,AA:0.2,TT"), parse_range("ATo:0.4,KK,KJs:0.6")


@pytest.fixture(scope="module")
def games():
    spot, plain = both_games(DECK, BOARD, RANGES)
    weights = random_state(spot, tcfr.DCFR(), 3).averages
    # Interchangeable hands play alike.
    weights = tuple(
        (sum(turn[:, spot.names.permuted_combos(p, g)] for g in spot.names.group), river)
        for p, (turn, river) in enumerate(weights)
    )
    return spot, tcfr.load_game(plain), tcfr.Policy(spot.names, weights)


@pytest.mark.parametrize("alternatives", ["best_response", "estimates"])
@pytest.mark.slow("best_response")
def test_margins_with_gifts_are_those_of_the_same_game_enumerated(games, alternatives):
    spot, enumerated, blueprint = games
    options = {"alternatives": alternatives, "iterations": 3000}
    by_lanes, plain = (refine(game, blueprint, **options) for game in (spot, enumerated))
    assert len(by_lanes.subgames) == 2 * 3 * 4
    for found in by_lanes.subgames:
        # Hands that meet nobody else make a public state of their own.
        alike = [
            e
            for e in plain.subgames
            if e.name.partition("| ")[2] == found.name and e.player == found.player
        ]
        slack = 2 * sum(each.exploitability for each in (found, *alike)) + 1e-4
        assert slack < 0.05
        assert found.margin == pytest.approx(min(each.margin for each in alike), abs=slack)


def test_given_alternatives_are_payoffs_as_a_solution_counts_them(games):
    spot, enumerated, blueprint = games
    hands = ["AsTh", "AhTs", "KsKh", "KsJs", "KhJh"]
    margins = [
        refine(
            game,
            blueprint,
            "maxmargin",
            player=0,
            at=at,
            alternatives={f"{hand} | {line}": 9 + n for n, hand in enumerate(hands)},
        )
        .subgames[0]
        .margin
        for game, at, line in ((spot, "x x / Th", "x x / Th"), (enumerated, "AsAh | x x / Th", "x"))
    ]
    assert margins[0] == pytest.approx(margins[1], abs=0.01)


@pytest.mark.parametrize(
    "options", [{"method": "reach_resolve"}, {"method": "resolve", "at": ["x b5", "x x / As"]}]
)
def test_a_refined_spot_is_less_exploitable_in_the_enumerated_game(games, options):
    spot, enumerated, blueprint = games
    before = tcfr.evaluate(enumerated, blueprint).best_response_values
    after = tcfr.evaluate(enumerated, refine(spot, blueprint, iterations=300, **options))
    assert (np.array(after.best_response_values) < np.array(before) + 1e-4).all()
    assert sum(after.best_response_values) < sum(before) - 0.02


@pytest.mark.slow
def test_unsafe_solving_from_the_root_solves_the_spot(games):
    spot, enumerated, blueprint = games
    assert public_states(spot, street="turn") == [""]
    refined = refine(spot, blueprint, "unsafe", street="turn", iterations=500)
    assert tcfr.evaluate(enumerated, refined).exploitability < 0.01


def test_locks_and_rake_are_refused():
    with pytest.raises(tcfr.GameError, match="constant-sum"):
        refine(both_games(DECK, BOARD, RANGES, rake=0.1)[0], "uniform")
    locks = {"line": "", "hands": "AA", "strategy": "x"}
    with pytest.raises(tcfr.GameError, match="locks"):
        refine(both_games(DECK, BOARD, RANGES, locks=locks)[0], "uniform")


@pytest.mark.parametrize("method", ["resolve", "maxmargin"])
def test_gadgets_and_values_lower_for_accelerators(games, method):
    spot, _, blueprint = games
    subgame_root = next(
        SpotSplit(spot, None, None).subgame_roots(blueprint.weights, 0, True, "float32")
    )
    game, rule = gadget_game(subgame_root, GADGETS[method]), tcfr.DCFR().rule()
    arrays = game.lay_out(game.sizes("gpu"), "float32")
    state = tcfr.init_state(arrays, rule, np.zeros)
    many = jax.tree.map(lambda leaf: np.stack([leaf] * 2), (arrays, rule, state, np.int32(1)))
    whole = spot.lay_out(spot.sizes("gpu"), "float32")
    values = whole, tcfr.init_state(whole, rule, np.zeros).averages, True
    for function, given in (
        (programs(2, True)[0], many),
        (programs(2, True)[1], (many[0], many[2].averages, many[3])),
        (lambda *own: counterfactual_values(1, *own), values),
    ):
        exported = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*given)
        assert "callback" not in exported.mlir_module()
