"""What a search does with its measurements, which are scripted here."""

import sqlite3
import threading
from contextlib import closing
from itertools import count

import numpy as np
import pytest
from tuning.subjects import Inline, assert_same_bits, blur, dense, layer, studies

import plait
from plait import te
from plait.autoschedule.choices import Point
from plait.records.database import Records, Trial
from plait.support.remarks import listening
from plait.tuning import jobs, machines, session, space
from plait.tuning.budget import seconds_of
from plait.tuning.model import Model
from plait.tuning.noise import Ratio
from plait.tuning.sandbox import Failed, Lost
from plait.tuning.study import Study

STEADY = [1.0, 1.01, 0.99] * 4


def scaled(*factors):
    return lambda data, automatic, codes: [[f * t for t in STEADY] for f in factors][
        : len(codes) + 1
    ]


def first_is_fastest(data, automatic, codes, seconds):
    return scaled(1, 0.5, *[1] * len(codes))(data, automatic, codes)


@pytest.fixture
def search(monkeypatch):
    """Tunes on a machine with scripted jobs, until each kernel has offered so many candidates."""

    def run(source, candidates, settings=None, **instead):
        propose, asked = Study.propose, {}

        def limited(study, model):
            is_spent = next(asked.setdefault(study, count())) >= candidates
            return None if is_spent else propose(study, model)

        machine = Inline(**{"time_alone": lambda *_: 0.001, "heat": first_is_fastest} | instead)
        with monkeypatch.context() as patch:
            patch.setattr(session, "LocalMachine", lambda: machine)
            patch.setattr(Study, "propose", limited)
            return plait.tune(source, budget="1h", **settings or {})

    return run


def seems_faster(*_):
    return Ratio(-0.5, 0.01)


def test_a_winner_replaces_the_automatic_schedule(search, tmp_path):
    settings = {"records": tmp_path / "records"}
    tuned = search(dense(), 3, settings, try_out=seems_faster, duel=scaled(1, 0.8, 0.9))
    [kernel] = tuned.kernels
    assert kernel.speedup == pytest.approx(1.25)
    assert (tuned.history[0], tuned.history[-1]) == pytest.approx((1, 0.8))
    assert len(tuned.history) == 1 + kernel.trials
    assert plait.compile(tuned).schedule == tuned.schedule != plait.compile(dense()).schedule
    assert_same_bits(plait.compile(tuned), dense())
    assert tuned.schedule.startswith(plait.compile(dense(), **settings).schedule)

    again = search(dense(), 0, settings, duel=scaled(1, 0.8))
    assert again.schedule == tuned.schedule and again.kernels[0].resumed == kernel.trials


def test_a_runner_up_that_is_faster_in_the_heat_wins(search):
    duels, fastest = [], []

    def duel(data, automatic, codes):
        duels.append(codes)
        return scaled(1, 0.8, 0.9)(data, automatic, codes)

    def heat(data, automatic, codes, seconds):
        fastest.append(codes[-1])
        return scaled(1, *[0.9] * (len(codes) - 1), 0.7)(data, automatic, codes)

    first = search(dense(), 3, try_out=seems_faster, duel=scaled(1, 0.8, 0.9))
    tuned = search(dense(), 3, try_out=seems_faster, duel=duel, heat=heat)
    assert duels[-1] == fastest != duels[0]
    assert tuned.schedule != first.schedule
    assert_same_bits(plait.compile(tuned), dense())


@pytest.mark.parametrize("is_lucky_once", [False, True])
def test_a_gain_within_the_noise_replaces_nothing(search, is_lucky_once):
    noisy, duels = (
        [[1.0] * 11, [0.7, 1.2, 0.95, 0.8, 1.1, 0.9, 1.3, 0.75, 1.05, 0.97, 0.85]],
        count(),
    )

    def duel(*arguments):
        if is_lucky_once and not next(duels):
            return scaled(1, 0.5)(*arguments)
        return [noisy[0]] * len(arguments[-1]) + [noisy[1]]

    tuned = search(dense(), 2, try_out=seems_faster, duel=duel)
    assert next(duels) > 1 or not is_lucky_once
    assert tuned.kernels[0].speedup == 1
    assert tuned.schedule.startswith(plait.compile(dense()).schedule)


def test_a_failure_costs_that_candidate_alone(search, tmp_path):
    failures = iter([Failed("too slow", ""), Lost(), Failed("crashed", ""), Failed("wrong", "")])

    def try_out(*_):
        if failure := next(failures, None):
            raise failure
        return Ratio(0.1, 0.01)

    heard, path = [], tmp_path / "records"
    with listening(heard.append):
        [kernel] = search(blur(), 10, {"records": path}, try_out=try_out).kernels
    assert {"too slow": 1, "crashed": 1, "wrong": 1}.items() <= kernel.failures.items()
    assert kernel.trials > sum(kernel.failures.values())
    assert any("gave another output" in each.message for each in heard)
    with closing(sqlite3.connect(path)) as connection:
        [(script,)] = connection.execute("SELECT script FROM trials WHERE outcome = 'wrong'")
    assert "sched." in script


def test_records_that_fail_during_a_search_do_not_lose_its_result(search, monkeypatch):
    def fail(*_):
        raise plait.PlaitError("the disk is full")

    monkeypatch.setattr(Records, "_write", fail)
    heard = []
    with listening(heard.append):
        tuned = search(dense(), 2, try_out=seems_faster, duel=scaled(1, 0.8, 0.9))
    assert tuned.kernels[0].speedup > 1
    assert [each.message for each in heard if each.severity == "warning"] == ["the disk is full"]


def test_a_kernel_that_cannot_run_keeps_its_schedule_and_says_why(search):
    def time_alone(*_):
        raise Failed("crashed", "Bus error")

    tuned = search(dense(), 5, time_alone=time_alone)
    assert tuned.kernels[0].obstacle == "crashed: Bus error"
    assert_same_bits(plait.compile(tuned), dense())


def test_the_budget_goes_to_the_kernels_that_take_the_time(monkeypatch):
    x, y = te.placeholder((8, 40), name="x"), te.placeholder((9, 40), name="y")
    w = te.placeholder((40, 16), name="w")
    source = te.module([x, y, w], [layer(x, w, "slow"), layer(y, w, "quick")])
    stop, tried = threading.Event(), []

    def is_slow(data):
        return "slow" in jobs._subject(data).piece.stages

    def try_out(data, *_):
        tried.append(is_slow(data))
        if len(tried) == 4:
            stop.set()
        return Ratio(0.1, 0.01)

    def time_alone(data, _):
        return 1.0 if is_slow(data) else 1e-6

    machine = Inline(time_alone=time_alone, try_out=try_out)
    monkeypatch.setattr(session, "LocalMachine", lambda: machine)
    tuned = plait.tune(source, budget="1h", stop=stop)
    assert tuned.interrupted and all(tried)
    assert tuned.kernels[0].stages == ("slow", "slow_relu")


def test_the_user_s_directives_and_numerics_stay(search):
    schedule = plait.Schedule(blur(), numerics="relaxed")
    schedule.split("down.y", 7)
    tuned = search(schedule, 2, try_out=seems_faster, duel=scaled(1, 0.8, 0.9))
    assert tuned.schedule.startswith('sched.numerics "relaxed"\nsched.split "down.y", 7\n')
    assert plait.compile(tuned).schedule == tuned.schedule


def test_the_model_ranks_by_its_estimates_and_then_by_what_it_has_seen():
    points = {
        "0: tile": Point(8, {16: 0.02, 32: 0.04, 4: 0.01}, 1),
        "0: pack": Point("no", {"yes": 0.2}, 1),
    }
    recipes = [{"0: tile": 32}, {"0: tile": 4}, {"0: pack": "yes"}]
    model = Model()
    before, doubt = model.predict("k", points, recipes, {})
    assert list(np.argsort(before)) == [1, 0, 2]
    model.learn("k", points, {"0: tile": 16}, 0.7)
    after, less_doubt = model.predict("k", points, recipes, {})
    assert after[0] < min(after[1], 0) and less_doubt[0] < doubt[0]
    assert model.predict("another", points, recipes, {})[0][0] < before[0]


def test_a_change_that_is_known_to_be_harmless_waits_for_the_untried_ones():
    [study], model = studies(dense()), Model()
    untried, *names = (f"0: {letter}" for letter in "abcdefgh")
    study.points = dict.fromkeys([untried, *names], Point("no", {"yes": 0.02}, 1))
    harmful, harmless = names[:4], names[4:] * 9
    outcomes = [({name: "yes"}, 1.35 if name in harmful else 1) for name in harmful + harmless]
    for recipe, ratio in outcomes:
        study.remember(Trial(recipe, "", "timed", ratio), {})
        model.learn(study.key.kernel, study.points, recipe, ratio)
    assert untried in study.propose(model)


def test_a_decision_that_moves_another_is_tried_without_that():
    [study], model = studies(dense()), Model()
    streaming = {"0: streaming": Point("no", {"yes": 0.02}, 1)}
    study.meet(study.part.automatic, streaming | {"0: rows": Point(4, {2: 0.02, 8: 0.02}, 1)})
    recipe, moved = {"0: streaming": "yes"}, {"0: rows": Point(2, {4: 0.02, 8: 0.04}, 1)}
    study.remember(Trial(recipe, "a script", "timed", 2), streaming | moved)
    model.learn(study.key.kernel, study.points, recipe, 2)
    assert study.propose(model) == recipe | {"0: rows": 4}
    assert study.propose(model) != recipe | {"0: rows": 4}


@pytest.mark.parametrize("repeats, is_offered", [(1, True), (2, False)])
def test_a_decision_that_leaves_the_code_as_it_was_is_dropped(repeats, is_offered):
    [study], model = studies(dense()), Model()
    study.points = dict.fromkeys(["0: idle", "0: a", "0: b"], Point("no", {"yes": 0.02}, 1))
    for _ in range(repeats):
        study.repeated({"0: idle": "yes", "0: a": "yes"}, Trial({"0: a": "yes"}, "", "timed", 1))
    offered = {name for recipe in iter(lambda: study.propose(model), None) for name in recipe}
    assert offered == {"0: a", "0: b"} | ({"0: idle"} if is_offered else set())


def test_machine_code_is_timed_once_however_many_schedules_give_it(search):
    timed, scripts = [], set()

    def build_recipe(data, recipe, known):
        built = jobs.build_recipe(data, recipe, ())
        scripts.add(built.script)
        return built._replace(code=b"the same")

    def try_out(data, automatic, rival, candidate):
        timed.append(candidate)
        return Ratio(0.1, 0.01)

    [kernel] = search(dense(), 4, build_recipe=build_recipe, try_out=try_out).kernels
    assert len(scripts) > 1 and timed == [b"the same"]
    assert kernel.trials == 1 + sum(kernel.failures.values())


def test_a_resumed_search_repeats_nothing():
    [study], model = studies(dense()), Model()
    subject = jobs._subject(study.data)
    study.meet(study.part.automatic, space.draft(subject.piece, subject.target, {}).points)
    [resumed] = studies(dense())
    resumed.meet(study.part.automatic, study.points)
    first = [study.propose(model) for _ in range(5)]
    for recipe in first:
        resumed.remember(Trial(recipe, "", "timed", 1.1), {})
    assert all(resumed.propose(model) not in first for _ in range(5))


def test_times_come_from_machines_of_one_kind():
    here = jobs.describe("cpu", None)
    kinds = {"a": "fast", "b": "slow", "c": "fast"}
    fleet = [Inline(n, describe=lambda *_, k=k: here._replace(kind=k)) for n, k in kinds.items()]
    fleet.append(Inline("old", describe=lambda *_: here._replace(release="0")))
    heard = []
    with listening(heard.append):
        chosen = machines.of_one_kind(fleet, "cpu", None)
    assert [machine.name for machine in chosen.machines] == ["a", "c"]
    assert sorted(each.message.split(":")[0] for each in heard) == [
        "b is not used",
        "old is not used",
    ]
    assert machines.of_one_kind([*fleet, Inline("own")], "cpu", None).machines[0].name == "own"


def test_a_target_that_cannot_be_timed_is_refused(search):
    with pytest.raises(plait.TargetError, match="simulator"):
        plait.tune(dense(), target="cuda-sim")
    foreign = "x86_64-linux-gnu:haswell", "aarch64-linux-gnu:generic"
    other = foreign[jobs.host().architecture == "x86_64"]
    with pytest.raises(plait.TargetError, match="cannot run code for"):
        search(dense(), 1, {"target": f"cpu:{other}"})


@pytest.mark.parametrize(
    ("budget", "seconds"),
    [("20s", 20), ("1.5m", 90), ("1h30m", 5400), ("2 min", 120), ("500ms", 0.5), ("7", 7), (3, 3)],
)
def test_budgets(budget, seconds):
    assert seconds_of(budget) == seconds


@pytest.mark.parametrize(
    "budget", ["", "soon", "20x", "-5s", "0s", "1.2.3", "nan", None, True, np.inf]
)
def test_a_budget_that_cannot_be_read(budget):
    with pytest.raises(plait.PlaitError, match="a budget is a positive time"):
        plait.tune(dense(), budget=budget)
