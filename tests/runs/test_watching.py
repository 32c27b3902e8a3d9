"""Callbacks, TensorBoard, losses, and how a notebook shows things."""

import csv
import struct
from xml.etree import ElementTree

import pytest
from tensorboardX.proto.event_pb2 import Event

import tcfr
from tests.released.kinds import DEEP
from tests.states import assert_states_equal


def test_a_callback_sees_each_evaluation_and_may_keep_it():
    seen = []
    solution = tcfr.solve("kuhn", iterations=20, callback=lambda s: (seen.append(s), 1)[1])
    assert [(s.iterations, s.nash_conv) for s in seen] == [
        (p.iteration, p.nash_conv) for p in solution.history
    ]
    assert [s.stop_reason for s in seen[-2:]] == ["running", "iterations"]
    assert_states_equal(seen[2].state, tcfr.solve("kuhn", iterations=3).state)


def test_a_callback_stops_only_its_own_solve_which_can_go_on(tmp_path):
    def sweep(callback):
        return tcfr.sweep("kuhn", ["cfr", "cfr+"], iterations=30, out=tmp_path, callback=callback)

    stopped = sweep(lambda s: s.setting_index == 1 and s.iterations >= 5)
    assert [(s.iterations, s.stop_reason) for s in stopped] == [(30, "iterations"), (5, "callback")]
    assert [s.iterations for s in sweep(None)] == [30, 30]


def test_a_callback_that_fails_loses_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        tcfr.solve("kuhn", out=tmp_path, callback=lambda s: 1 / (s.iterations - 10))
    assert tcfr.load(tmp_path).iterations == 10
    with pytest.raises(tcfr.ConfigError, match="callback must be a function"):
        tcfr.solve("kuhn", callback=True)


def scalars(folder, tag):
    """From TensorBoard's records: a length, a checksum, an event, and a checksum."""
    found = {}
    for path in folder.glob("events.*"):
        data = path.read_bytes()
        while data:
            end = 12 + struct.unpack("<Q", data[:8])[0]
            event, data = Event.FromString(data[12:end]), data[end + 4 :]
            found.update((event.step, v.simple_value) for v in event.summary.value if v.tag == tag)
    return found


def test_tensorboard_gets_each_solves_curves(tmp_path):
    for iterations in (5, 20):
        swept = tcfr.sweep(
            "kuhn", ["cfr", "cfr+"], iterations=iterations, out=tmp_path, tensorboard=True
        )
    logs, history = tmp_path / "tensorboard/setting_index_1", swept[1].history
    assert scalars(logs, "exploitability") == pytest.approx(
        {p.iteration: p.exploitability for p in history}
    )
    assert scalars(logs, "last_iterate/nash_conv")[20] == pytest.approx(
        swept[1].last_iterate.nash_conv
    )
    with pytest.raises(tcfr.ConfigError, match="Give out, or a folder"):
        tcfr.solve("kuhn", tensorboard=True)


def test_losses_go_into_the_history(tmp_path):
    solution = tcfr.solve("kuhn", iterations=3, out=tmp_path, **DEEP)
    with (tmp_path / "history.csv").open() as file:
        losses = [float(row["advantage_loss"]) for row in csv.DictReader(file)]
    assert losses == [point.losses["advantage_loss"] for point in tcfr.load(tmp_path).history]
    assert (len(set(losses)), losses[-1]) == (3, solution.details["advantage_loss"])
    assert solution.last_iterate is None


def test_a_notebook_shows_a_summary_as_text_and_completes_only_public_names():
    game = tcfr.load_game("matrix", payoffs=[[2, 0], [0, 1]], rows=["<b>", "&"])
    solution = tcfr.solve(game, iterations=1)
    for shown, expected in (
        (game, "infosets1, 1"),
        (solution, "exploitability0.25"),
        (solution.policy, "player 0: row<b> 0.5, & 0.5"),
    ):
        assert expected in "".join(ElementTree.fromstring(shown._repr_html_()).itertext())
    assert dir(solution.policy) == ["at", "infosets", "num_players", "to_dict"]
    assert {"last_iterate", "policy", "values"} <= set(dir(solution))
    assert not {"artifact", "meets", "lay_out", "trees"} & {*dir(solution), *dir(game)}
