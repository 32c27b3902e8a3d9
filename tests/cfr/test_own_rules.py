"""A user's rule works wherever a built-in one does."""

import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, make_dataclass
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import tcfr
from tcfr.cfr.checking import rule_fingerprints
from tcfr.runs.settings import RunSettings
from tcfr_games.kuhn import Kuhn
from tests import recursive_rules, rules
from tests.cfr.test_reference_values import CURVES
from tests.recursive_cfr import by_name
from tests.rules import Recorder, RegretMatchingPlus, Weights
from tests.states import assert_states_equal

TURN = {"name": "holdem", "board": "AsKsTsQs", "deck": 20, "pot": 10, "stack": 20}
TURN |= {"oop_range": "JJ+", "ip_range": "AK,TT", "turn": {"bet": "50%"}, "river": {"bet": "a"}}


def test_regret_matching_plus_is_the_built_in_one_on_a_spot():
    own, built_in = (
        tcfr.solve(TURN, rule, iterations=20, dtype="float64")
        for rule in (RegretMatchingPlus(), "cfr+")
    )
    assert own.gains == pytest.approx(built_in.gains, abs=1e-10)
    assert own.last_iterate.gains == pytest.approx(built_in.last_iterate.gains, abs=1e-9)


@pytest.mark.parametrize("game", CURVES)
def test_regret_matching_plus_follows_the_reference_curve(game):
    history = tcfr.solve(game, RegretMatchingPlus(), iterations=1000, dtype="float64").history
    found = {str(point.iteration): point.exploitability for point in history}
    *early, (_, last) = CURVES[game]["cfr+"].items()
    assert {at: found[at] for at, _ in early} == pytest.approx(dict(early), abs=1e-8)
    assert last / 2 <= found["1000"] <= last * 2


def test_the_feedback_is_the_textbooks():
    class Generous(Kuhn):
        def payoffs(self, state):
            return [100 + payoff for payoff in super().payoffs(state)]

    rules, game = Generous(3), tcfr.load_game(Generous(3))
    state = tcfr.solve(game, Recorder(), iterations=3, dtype="float64").state

    def recorded(name):
        return by_name(game, [[table[name] for table in stages] for stages in state.regrets])

    for player in range(3):
        values, own, others = recursive_rules.feedback(rules, lambda _, n: np.ones(n) / n, player)
        for key, row in values.items():
            expected = {"values": row, "regrets": row - row.mean(), "strategy": 0.5, "iteration": 3}
            for name, figure in (
                expected | {"own_reach": own[key], "others_reach": others[key]}
            ).items():
                np.testing.assert_allclose(recorded(name)[key], figure, atol=1e-12, err_msg=name)


def test_a_sweep_of_its_field_is_one_program_and_equals_lone_solves(tmp_path):
    etas = [0.5, 1, {"start": 2, "end": 1, "horizon": 10}]
    swept = tcfr.sweep("kuhn", {"eta": etas}, variant=Weights, iterations=30, out=tmp_path)
    for solution, eta in zip(swept, etas[:2], strict=False):
        alone = tcfr.solve("kuhn", tcfr.Hedge(eta=eta), iterations=30)
        assert solution.swept == {"eta": eta}
        assert solution.exploitability == pytest.approx(alone.exploitability, rel=1e-4)
    assert len([*tmp_path.glob("checkpoints/[0-9]*")]) == 1
    with (tmp_path / "ranking.csv").open() as file:
        assert {row["eta"] for row in csv.DictReader(file)} == {"0.5", "1.0", "2 to 1 over 10"}
    labels = [text.get_text() for text in tcfr.plot(tmp_path).legends[0].texts]
    assert labels[:2] == ["Weights, eta 0.5", "Weights, eta 1"]


@pytest.mark.slow
def test_a_batch_of_spots_resumes_bit_for_bit(tmp_path):
    spots = [
        TURN | {"board": "AsKsTsQsJh", "turn": None, "oop_range": r} for r in ("JJ+", "QQ+,AQ")
    ]
    whole = tcfr.solve_many(spots, Weights(), iterations=12)
    tcfr.solve_many(spots, Weights(), iterations=5, out=tmp_path)
    for resumed, expected in zip(
        tcfr.solve_many(spots, Weights(), iterations=12, out=tmp_path), whole, strict=True
    ):
        assert_states_equal(resumed.state, expected.state)
        assert_states_equal(
            resumed.last_iterate.policy.weights, expected.last_iterate.policy.weights
        )
    hedge = tcfr.solve(spots[1], "hedge", iterations=12)
    assert whole[1].exploitability == pytest.approx(hedge.exploitability, rel=1e-4)


def test_a_config_names_its_file_and_the_run_opens_without_it(tmp_path, command):
    (folder := tmp_path / "study").mkdir()
    source = Path(shutil.copy(rules.__file__, folder / "Mine.py"))
    (folder / "job.toml").write_text(
        'game.name = "kuhn"\n[solver]\nvariant = "Mine.py:Weights"\neta = 2\niterations = 9'
    )
    status, output, _ = command("run", "study/job.toml", "--json")
    assert (status, json.loads(output)["setting"]["eta"]) == (0, 2)

    source.write_text("# A comment changes nothing.\n" + source.read_text())
    assert command("run", "study/job.toml", "--set=solver.iterations=10")[0] == 0
    source.write_text(source.read_text().replace("self.eta *", "2 * self.eta *"))
    status, _, errors = command("run", "study/job.toml", "--set=solver.iterations=11")
    assert (status, "the code of Weights has changed" in errors) == (2, True)

    source.unlink()
    loaded = tcfr.load("runs/job")
    graded = tcfr.evaluate("kuhn", loaded.last_iterate.policy)
    assert graded.exploitability == pytest.approx(loaded.last_iterate.exploitability)
    assert set(loaded.state.regrets[0][0]) == {"weights", "unused"}
    assert "Weights (eta 2)" in command("show", "runs/job")[1]


@pytest.mark.slow
def test_two_devices_share_a_spot_and_a_sweep():
    code = f"""
import tcfr
from tcfr.backends.xla import shapes as batches
from tests.rules import Weights
batches._LEAST_SHARE = 1
for cores in (1, 2):
    spot = tcfr.solve({TURN}, Weights(), iterations=9, cores=cores)
    last = tcfr.evaluate({TURN}, spot.last_iterate)
    swept = tcfr.sweep("kuhn", {{"eta": range(1, 17)}}, variant=Weights, iterations=9, cores=cores)
    print(spot.environment["devices"], swept[0].environment["devices"], spot.nash_conv,
          spot.last_iterate.nash_conv, last.nash_conv, swept[-1].last_iterate.nash_conv)
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    root = Path(__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=root)
    one, two = np.reshape(list(map(float, printed.split())), (2, -1))
    assert (*one[:2], *two[:2]) == (1, 1, 2, 2)
    np.testing.assert_allclose(one[2:], two[2:], rtol=1e-4)
    assert two[3] == pytest.approx(two[4], rel=1e-4)


def test_a_subclass_that_overrides_a_method_runs_its_own_code():
    class Floored(tcfr.CFR):
        def update(self, state, feedback, infosets):
            return jnp.maximum(super().update(state, feedback, infosets), 0)

    own, expected = (tcfr.solve("kuhn", v, iterations=20, gamma=1) for v in (Floored, "cfr+"))
    assert own.setting["variant"] == "Floored"
    assert own.exploitability == pytest.approx(expected.exploitability, rel=1e-4)


def faulty(**methods):
    return type("Faulty", (RegretMatchingPlus,), methods)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"init": lambda self, infosets: (infosets.zeros(), 0)}, "Faulty.init must give arrays"),
        ({"update": lambda self, s, f, i: (s, s)}, "must return a state like init's"),
        ({"update": lambda self, s, f, i: s if self.gamma else -s}, "jnp.where in the place of"),
        ({"update": lambda self, s, f, i: s + f.regret}, "Faulty.update failed: AttributeError"),
        ({"strategy": lambda self, s, i: 2 * i.normalize(s)}, "sum to 2 in an infoset"),
        ({"strategy": lambda self, s, i: i.softmax(s / (1 + s.max()))}, "mixes the numbers"),
        ({"strategy": lambda self, s, i: s / i.sum(s)}, "NaN or infinity in its first state"),
        ({"update": lambda self, s, f, i: s + f.regrets / f.others_reach}, "never reached"),
        ({"update": lambda self, s, f, i: s - f.regrets}, "check the sign"),
        ({"bonus": lambda self, s, p, i: -jnp.log(p.strategy)}, "NaN or infinity on values"),
        ({"bonus": lambda self, s, p, i: p.strategy * s.mean()}, "mixes the numbers"),
    ],
)
def test_check_minimizer_names_what_is_wrong(methods, message):
    with pytest.raises(tcfr.ConfigError, match=message):
        tcfr.check_minimizer(faulty(**methods))


def test_a_solve_names_a_rule_that_gives_nan():
    with pytest.raises(tcfr.ConfigError, match=r"Weights\(.*eta=1000.0\) gave NaN or infinity"):
        tcfr.solve("kuhn", Weights(1000), iterations=9)


def test_two_rules_of_one_name_are_not_taken_for_one():
    with pytest.raises(tcfr.ConfigError, match="have the name Faulty"):
        tcfr.sweep("kuhn", [faulty(), faulty()])


def test_a_field_that_is_no_float_is_part_of_the_program():
    @dataclass(frozen=True)
    class Sometimes(RegretMatchingPlus):
        is_floored: bool = True

        def update(self, state, feedback, infosets):
            total = state + feedback.regrets
            return jnp.maximum(total, 0) if self.is_floored else total

    own = tcfr.sweep("kuhn", {"is_floored": [True, False]}, variant=Sometimes, iterations=20)
    expected = tcfr.sweep("kuhn", ["cfr+", "cfr"], gamma=1, iterations=20)
    assert [s.nash_conv for s in own] == pytest.approx([s.nash_conv for s in expected], rel=1e-4)


@dataclass(frozen=True)
class Capped(RegretMatchingPlus):
    cap: float | None = 0.1
    alpha: int = 1
    shaped: object = abs

    def update(self, state, feedback, infosets):
        assert type(self.alpha) is int
        return self.shaped(jnp.clip(state + feedback.regrets, 0, self.cap))


def test_a_field_may_be_set_to_none_and_an_int_stays_one():
    swept = tcfr.sweep("kuhn", {"cap": [0.1, None]}, variant=Capped, alpha=2, iterations=20)
    expected = tcfr.solve("kuhn", "cfr+", iterations=20).nash_conv
    assert swept[1].nash_conv == pytest.approx(expected, rel=1e-4) != swept[0].nash_conv
    assert tcfr.solve("kuhn", "hedge", eta=None, iterations=1).setting["eta"] == 1
    assert tcfr.solve("kuhn", "hedge", eta="2.5", iterations=1).setting["eta"] == 2.5
    with pytest.raises(tcfr.ConfigError, match=r"Capped\.alpha is declared as an int"):
        tcfr.sweep("kuhn", {"alpha": {"min": 1, "max": 3}, "samples": 2}, variant=Capped)


def test_settings_that_would_be_recorded_alike_are_refused():
    class Plain(RegretMatchingPlus):
        def __init__(self, step):
            super().__init__()
            self.step = step

    for given, variant, key in (
        ([Plain(1), Plain(2)], None, "step"),
        ({"variant": [Plain(1), Plain(2)]}, None, "step"),
        ({"shaped": [lambda x: x, lambda x: x / 2]}, Capped, "shaped"),
    ):
        with pytest.raises(tcfr.ConfigError, match=f"differ in {key}"):
            tcfr.sweep("kuhn", given, variant=variant)


def test_an_attribute_that_is_no_field_is_explained():
    with pytest.raises(tcfr.ConfigError, match=r"To set Faulty\.eta, make it a field"):
        tcfr.solve("kuhn", faulty(eta=1.0), eta=2)


def test_a_field_may_not_take_the_name_of_an_option_or_a_column(tmp_path):
    tcfr.sweep(["kuhn", "kuhn"], {"seed": [0, 1]}, variant=Weights, iterations=1, out=tmp_path)
    taken = set(RunSettings.model_fields)
    for name in ("history.csv", "ranking.csv"):
        taken |= set((tmp_path / name).read_text().partition("\n")[0].split(","))
    for name in filter(str.isidentifier, taken - {"alpha", "beta", "gamma", "eta", "alternating"}):
        kind = make_dataclass("Named", [(name, float, 1.0)], bases=(Weights,), frozen=True)
        with pytest.raises(tcfr.ConfigError, match=f"has a field {name}"):
            tcfr.check_minimizer(kind)


def test_the_fingerprint_sees_each_part_of_a_rule():
    def weighted(name):
        return faulty(update=lambda self, s, f, i: s + getattr(f, name) * f.regrets)

    def with_bonus(size):
        return faulty(bonus=lambda self, s, p, i: i.zeros() + size)

    kinds = [weighted("own_reach"), weighted("others_reach"), with_bonus(1), with_bonus(2)]
    kinds += [Weights, type("Linear", (Weights,), {"gamma": 1.0})]
    traces, _, trials = zip(*(rule_fingerprints(kind(), 1)["rule"] for kind in kinds), strict=True)
    assert len(set(traces)) == len(set(trials)) == len(kinds)


def test_a_warm_start_that_misses_its_policy_is_refused():
    kind = faulty(strategy=lambda self, s, i: i.normalize(jnp.sign(s)))
    with pytest.raises(tcfr.ConfigError, match="Faulty would not begin at the initial policy"):
        tcfr.solve("kuhn", kind, iterations=1, initial="uniform")


def test_only_a_variant_of_regret_matching_goes_on_from_the_state_of_another():
    game = tcfr.load_game("kuhn").arrays()
    plain, predictive = tcfr.CFRPlus().rule(), tcfr.PCFRPlus(gamma=1).rule()
    state = tcfr.step(game, plain, tcfr.init_state(game, plain), 3)
    switched = tcfr.step(game, predictive, state)
    np.testing.assert_allclose(switched.regrets[0], tcfr.step(game, plain, state).regrets[0])
    assert switched.predictions is not None
    assert tcfr.step(game, plain, switched).predictions is None
    with pytest.raises(tcfr.ConfigError, match="The state is another rule's"):
        tcfr.step(game, Weights().rule(), state)
