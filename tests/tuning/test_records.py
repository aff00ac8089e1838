"""The records file, and compiling with it."""

import re
import sqlite3
from contextlib import closing

import pytest
from tuning.subjects import arguments, assert_same_bits, dense, layer, studies

import plait
from plait import te
from plait.explain import explain
from plait.records.database import FORMAT, Key, Records, Trial
from plait.support.remarks import listening
from plait.tuning import jobs

RUNS = re.compile(r'sched.split "(\w+)\.\w+", 20\n')
"""The mark of the recorded schedule: it cuts the sum into two runs."""


@pytest.fixture(scope="module")
def winner():
    [study] = studies(dense())
    recipe = {"0: run of terms": 20}
    return study.key, Trial(recipe, jobs.build_recipe(study.data, recipe, ()).script, "timed", 0.5)


def write(path, key, trial):
    with closing(Records(path)) as records:
        records.add(key, trial)
        records.set_winner(key, trial)
    return path


@pytest.fixture
def path(tmp_path, winner):
    return write(tmp_path / "what's this?.sqlite", *winner)


def another_model():
    """Two of the kernel under other names, between other stages, and sharing their weights."""
    a, b = te.placeholder((24, 40), name="a"), te.placeholder((40, 48), name="b")
    c = te.placeholder((24, 40), name="c")
    r = te.reduce_axis((0, 48), name="r")
    outputs = layer(a, b, "left", "q"), layer(c, b, "right")
    mixed = te.compute(
        (24,), lambda n: te.sum(outputs[0][n, r] + outputs[1][23 - n, r], axis=r), name="mixed"
    )
    return str(te.module([b, a, c], [mixed, *outputs]))


def test_they_serve_the_same_kernel_in_another_model(path):
    source = another_model()
    kernel = plait.compile(source, records=path)
    assert sorted(RUNS.findall(kernel.schedule)) == ["left", "right"]
    plain = plait.compile(source, auto=False)
    for got, want in zip(kernel(*arguments(plain)), plain(*arguments(plain))):
        assert got.tobytes() == want.tobytes()


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (25, {}),
        (24, {"numerics": "relaxed"}),
        (24, {"threads": 37}),
        (24, {"target": "cpu:aarch64-linux-gnu:generic"}),
    ],
)
def test_they_are_keyed_by_kernel_target_and_numerics(path, rows, options):
    with_them = explain(dense(rows), records=path, **options).scheduling.directives
    assert with_them == explain(dense(rows), **options).scheduling.directives


def test_the_compile_cache_follows_them(tmp_path, monkeypatch, winner):
    monkeypatch.setenv("PLAIT_CACHE", "on")
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path / "cache"))
    Records(path := tmp_path / "records").close()
    assert not RUNS.search(plait.compile(dense(), records=path).schedule)
    write(path, *winner)
    assert RUNS.search(plait.compile(dense(), records=path).schedule)
    assert not RUNS.search(plait.compile(dense()).schedule)


@pytest.mark.parametrize("script", ['sched.parallel "@0.2"', 'sched.unroll "@99"', "nonsense"])
def test_a_recorded_schedule_is_checked_like_any_other(tmp_path, winner, script):
    path, heard = write(tmp_path / "records", winner[0], Trial({}, script, "timed", 0.5)), []
    with listening(heard.append):
        kernel = plait.compile(dense(), records=path)
    [warning] = [each for each in heard if each.severity == "warning"]
    assert "the recorded one was refused" in warning.message
    assert kernel.schedule == plait.compile(dense()).schedule
    assert_same_bits(kernel, dense())


def altered(statement):
    def alter(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.execute(statement)

    return alter


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path: path.write_text("not a database, but long enough"), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:6000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"unroll", b"unrol1")), "damaged"),
        (
            lambda path: path.write_bytes(path.read_bytes().replace(b"unroll", b"\xff" * 6)),
            "damaged",
        ),
        (altered("DROP TABLE winners"), "damaged"),
        (altered(f"PRAGMA user_version = {FORMAT + 1}"), f"of format {FORMAT + 1}"),
        (altered("PRAGMA application_id = 0"), "some other program"),
    ],
)
@pytest.mark.parametrize("use", [plait.compile, plait.tune])
def test_bad_ones_are_refused_by_name_and_left_untouched(path, spoil, reason, use):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(plait.PlaitError, match=f"{re.escape(str(path))}.*{reason}"):
        use(dense(), records=path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_compiling_does_not_make_a_missing_file(tmp_path):
    with pytest.raises(plait.PlaitError, match="no such file"):
        plait.compile(dense(), records=tmp_path / "absent")
    assert not list(tmp_path.iterdir())


def test_they_need_auto(path):
    with pytest.raises(plait.PlaitError, match="without auto"):
        plait.compile(dense(), auto=False, records=path)


def test_the_first_format_stays_readable(tmp_path):
    columns = "kernel, target, numerics, conditions, recipe, script, outcome, ratio, checksum"
    row = """'k', 't', 'strict', 'c', '{"0: tile": 4}', 'sched.unroll "@0.1"', 'timed', 0.5"""
    with closing(sqlite3.connect(path := tmp_path / "records")) as connection:
        connection.executescript(f"""
            PRAGMA application_id = 1886151017; PRAGMA user_version = 1;
            CREATE TABLE trials ({columns}); CREATE TABLE winners ({columns});
            INSERT INTO winners VALUES ({row}, 789256128);""")
    with closing(Records(path)) as records:
        found = records.winner(Key("k", "t", "strict", "c"))
    assert found == Trial({"0: tile": 4}, 'sched.unroll "@0.1"', "timed", 0.5)


def test_a_kernel_s_key_stays_the_same_between_releases(winner):
    assert winner[0].kernel.startswith("4f6beead16720c61")
