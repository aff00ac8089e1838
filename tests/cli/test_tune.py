"""`plait tune`, with its jobs run in this process."""

from itertools import count
from pathlib import Path

import numpy as np
import pytest
from tuning.subjects import LOOPS, Inline, dense

from plait.cli import tuning_display
from plait.tuning import session
from plait.tuning.findings import Finding, Status, Tuned
from plait.tuning.noise import Ratio
from plait.tuning.study import Study


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    """On which the first of three candidates is twice as fast as the automatic schedule."""
    propose, asked = Study.propose, count()

    def in_turns(data, automatic, codes, *_):
        return [[0.002] * 11] + [[0.001] * 11] * len(codes)

    machine = Inline(try_out=lambda *_: Ratio(-0.7, 0.0), duel=in_turns, heat=in_turns)
    monkeypatch.setattr(session, "LocalMachine", lambda: machine)
    monkeypatch.setattr(Study, "propose", lambda *a: propose(*a) if next(asked) < 3 else None)
    return machine


def test_it_writes_a_program_a_table_a_plot_and_records(plait_command):
    pytest.importorskip("matplotlib")
    words = "--budget 1h -o tuned.mlir --records found.db --plot best.svg --numerics relaxed"
    done = plait_command("tune", dense(), words)
    assert (done.status, done.out) == (0, "")
    [row] = [line.split() for line in done.err.splitlines() if "fc_relu" in line]
    assert row[:6] == ["fc,", "fc_relu", "1", "2", "1", "2.00"]
    assert "trials" in Path("best.svg").read_text()
    text = Path("tuned.mlir").read_text()
    schedule = plait_command("compile", text, "--emit schedule").out
    aliases = dict(line.split(" = ") for line in text.splitlines() if line.startswith("#map"))
    written = (word for line in text.splitlines() if "sched." in line for word in line.split())
    assert schedule.split() == " ".join(aliases.get(word, word) for word in written).split()
    assert schedule.startswith('sched.numerics "relaxed"')
    assert plait_command("run", text, "--check").status == 0
    emit = "--emit schedule --numerics relaxed"
    recorded = plait_command("compile", dense(), f"{emit} --records found.db").out
    assert schedule.startswith(recorded) and recorded != plait_command("compile", dense(), emit).out


def test_it_takes_inputs_and_keeps_records_in_the_cache_s_folder(plait_command, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE", "on")
    monkeypatch.setenv("PLAIT_CACHE_DIR", "cache")
    np.save("a.npy", np.zeros((20, 20), np.float32))
    done = plait_command("tune", LOOPS, "a.npy a.npy 20")
    assert done.status == 0 and "func.func @main" in done.out
    assert "records: cache/records.sqlite" in done.err and Path("cache/records.sqlite").exists()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--budget soon", 2, "a budget is a positive time"),
        ("-o nowhere/out.mlir", 1, "cannot write 'nowhere/out.mlir'"),
        ("-o .", 1, "Is a directory"),
        ("--plot best.doc", 1, "cannot draw 'best.doc'"),
        ("--records found.db -o found.db", 1, "the same file"),
        ("--records nowhere/found.db", 1, "cannot use the records 'nowhere/found.db'"),
        ("--target cuda-sim", 1, "a simulator's time"),
        ("--entry other", 1, "there is no function @other"),
    ],
)
def test_mistakes_are_refused_before_the_search(plait_command, machine, words, status, message):
    done = plait_command("tune", dense(), words)
    assert done.status == status and message in done.err
    assert not machine.calls


def test_names_are_shown_as_text(capsys):
    tuned = Tuned("")
    kernel = Finding(("[bold]a:smile:\x1b[2J",), 1, None, 1.0, 0, 0, {}, "[/red]")
    tuned.status, tuned.interrupted = Status((kernel,), 0), False
    tuning_display.summary(tuned)
    shown = capsys.readouterr().err
    assert r"[bold]a:smile:\x1b[2J" in shown and "[/red]" in shown


def test_a_plot_s_title_is_text():
    plotter = pytest.importorskip("plait.cli.tuning_plot").plotter
    assert plotter("best.png")([2.0, 1.0], r"$\frac{$.mlir").startswith(b"\x89PNG")


def test_progress_has_the_best_time_and_the_budget_left(capsys):
    kernel = Finding(("a",), 2, 0.003, 1.5, 7, 0, {}, None)
    with tuning_display.progress(20) as show:
        show(Status((kernel,), 12.2))
    assert capsys.readouterr().err == "best 4 ms, automatic 6 ms, 7 trials, 12 s left\n"
