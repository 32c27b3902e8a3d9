"""What a program may rely on. A line of `public.txt` may be added, but never changed or removed."""

import inspect
import re
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import typer

import tcfr
from tcfr.cli.main import app
from tcfr.game.registry import _entries
from tcfr.runs.methods import method_named
from tcfr.runs.settings import BatchSettings, RunSettings
from tcfr.web.server import make_app
from tcfr.web.session import Bot

HERE = Path(__file__).parent
MODULES = "tcfr", "tcfr.subgame", "tcfr_games", "tcfr_games.holdem", "tcfr_abstraction"
MANUAL = (HERE.parents[1] / "docs/api.md").read_text()
# What is promised of the objects that users are handed, by where each one's class now is.
MEMBERS = {
    "tcfr:Solution": "values best_response_values gains nash_conv exploitability caveat loss "
    "lower_bound iterations stop_reason history policy state setting config environment seconds "
    "game_hash details row swept setting_index to_json last_iterate parameters saved",
    "tcfr.runs.solution:LastIterate": "values best_response_values gains nash_conv exploitability "
    "policy",
    "tcfr:RegretMinimizer": "init strategy update bonus warm_start rule",
    "tcfr.cfr.feedback:Infosets": "zeros sum max normalize softmax",
    "tcfr.cfr.feedback:Feedback": "iteration strategy values regrets own_reach others_reach plan",
    "tcfr.cfr.linear_program:SequenceMatrices": "payoffs constraints right_sides sequences",
    "tcfr.form.enumerated:EnumeratedGame": "histories",
    "tcfr:Policy": "at infosets to_dict",
    "tcfr:State": "iteration regrets averages predictions residuals",
    "tcfr:Scene": "hands board spent shown stacks seats",
    "tcfr:RunError": "solutions",
    "tcfr:DCFR": "rule",
    "tcfr:Game": "initial_state player actions chance_outcomes next_state infoset payoffs "
    "action_name",
    "tcfr:Simulator": "initial_state player legal_actions chance_probabilities step payoffs "
    "observation infoset_key",
    "tcfr.form.compiled:CompiledGame": "arrays",
    "tcfr.runs.solution:HistoryPoint": "iteration seconds exploitability nash_conv values "
    "last_iterate losses",
    "tcfr.cfr.best_response:StrategyValues": "values gains",
    "tcfr.cfr.evaluation:Evaluation": "values best_response_values gains nash_conv exploitability",
    "tcfr.cfr.evaluation:Estimate": "mean low high confidence deals label responder",
    "tcfr.cfr.linear_program:Equilibrium": "policy values",
    "tcfr.subgame.refining:Refinement": "policy subgames",
    "tcfr.subgame.refining:Resolved": "name player iterations exploitability margin",
    "tcfr.mccfr.method:SampledState": "keys regrets averages random_key",
    "tcfr.mccfr.policy:KeyedPolicy": "at at_state",
    "tcfr.deep.artifact:DeepState": "arrays buffers",
    "tcfr.deep.policy:NetworkPolicy": "at at_state with_network encode average_network "
    "advantage_network",
    "tcfr.self_play.policy:BoardPolicy": "value move_values at_state play review with_network",
    "tcfr.self_play.view:Record": "moves chances is_over plot",
    "tcfr_games.holdem.study.results:LineResult": "line board pot player actions frequencies "
    "stacks reach sizes ev_loss resolved plot "
    "strategy action_ev ranges",
    "tcfr_games.holdem.study.results:RangeResult": "hands weights shares equity ev mean "
    "realisation made_hands draws among",
    "tcfr_games.holdem.study.reports:Report": "mean plot",
    "tcfr_abstraction.cards.buckets:CardBuckets": "of",
    "tcfr_abstraction.blueprint.improvement:Hole": "line hands score",
    "tcfr_abstraction.libratus.policy:AgentPolicy": "at playing blueprint",
    "tcfr_abstraction.deepstack.method:ResolvingPolicy": "at playing with_network",
    "tcfr_abstraction.deepstack.leaves:Leaves": "pot stack board cards matchups checked_down",
    "tcfr_abstraction.deepstack.spots:LimitedSolution": "at with_rivers",
}


def called(name, function):
    """A line for each parameter, with its place unless it must be named."""
    yield name
    if isinstance(function, type) and (issubclass(function, BaseException | tuple)):
        return
    for place, own in enumerate(inspect.signature(function).parameters.values()):
        if own.name not in ("self", "cls") and own.kind not in (
            own.VAR_KEYWORD,
            own.VAR_POSITIONAL,
        ):
            default = "" if own.default is own.empty else "=" + repr(own.default).split(" 0x")[0]
            default = "=..." if "<" in default else default
            yield f"{name}({'*' if own.kind is own.KEYWORD_ONLY else place}: {own.name}{default})"


def names():
    not_constructed = tcfr.Solution, tcfr.Policy, tcfr.Game, tcfr.Simulator
    for module in map(import_module, MODULES):
        for name in module.__all__:
            own, full = getattr(module, name), f"{module.__name__}.{name}"
            if not callable(own) or own in not_constructed:
                yield full + ("" if callable(own) else f" = {own}")
            elif hasattr(own, "__dataclass_fields__"):
                yield from called(full, own.__init__)
            else:
                yield from called(full, own)
    for place, members in MEMBERS.items():
        module, _, name = place.partition(":")
        kind = getattr(import_module(module), name)
        for member in members.split():
            assert hasattr(kind, member) or member in kind.__dataclass_fields__
            own, full = getattr(kind, member, None), f"{name}.{member}"
            yield from called(full, own) if inspect.isfunction(own) else [full]


def games():
    for name, entry in _entries().items():
        yield from called(f"game {name}", entry.load())


def keys():
    tables = {"run": RunSettings, "batch": BatchSettings}
    for name in entry_points(group="tcfr.methods").names:
        tables[f"solver {name}"] = method_named(name).settings
    shared = tables["solver cfr"].model_fields.keys()
    for table, settings in tables.items():
        own = settings.model_fields.keys() - (shared if table != "solver cfr" else set())
        yield from (f"[{table}] {key}" for key in own)
    named = inspect.signature(tcfr.solve).parameters.keys()
    options = {key for t in tables.values() if t is not BatchSettings for key in t.model_fields}
    yield from (f"option {key}" for key in options - named)


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"tcfr {name}"
        for place, own in enumerate(command.params):
            yield from (f"tcfr {name} {o if o[0] == '-' else f'{place}: {o}'}" for o in own.opts)


def routes():
    for rule in make_app(Bot(HERE / "format_1/exact")).url_map.iter_rules():
        yield f"route {'POST' if 'POST' in rule.methods else 'GET'} {rule.rule}"


def surface():
    return {*names(), *games(), *keys(), *commands(), *routes()}


def test_the_public_surface_is_the_one_that_is_pinned():
    pinned, found = set((HERE / "public.txt").read_text().splitlines()), surface()
    assert sorted(pinned - found) == [], "A program that was written for a release would break."
    added = "\n".join(sorted(found - pinned))
    assert not added, f"To keep these for ever, add them to public.txt:\n{added}"


@pytest.mark.parametrize("module", MODULES)
def test_the_manual_lists_every_public_name(module):
    row = re.search(rf"^\| `{re.escape(module)}` \|.*", MANUAL, re.M)[0]
    assert set(re.findall(r"`(\w+)`", row.split("|")[2])) == set(import_module(module).__all__)
