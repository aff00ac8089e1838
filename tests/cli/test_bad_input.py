"""Bad or oversized input ends a command with a located error, in a process with little memory."""

import re
import resource
import subprocess
import sys
from pathlib import Path

import pytest

import plait

GOOD = """// Doubles.
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %r = arith.addf %a, %a : tensor<4xf32>
  return %r : tensor<4xf32>
}
"""


def shaped(sizes):
    return GOOD.replace("<4x", "<" + "".join(f"{size}x" for size in sizes))


def doubling_calls(levels):
    functions = ["func.func @f0(%a: f32) -> f32 { return %a : f32 }"]
    for level in range(1, levels + 1):
        call = f"call @f{level - 1}(%a) : (f32) -> f32"
        name = "main" if level == levels else f"f{level}"
        functions += [f"func.func @{name}(%a: f32) -> f32 {{ %b = {call} {call} return %b : f32 }}"]
    return "\n".join(functions)


def capped(command, *words):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)

    words = [Path(sys.executable).with_name(command), *words]
    return subprocess.run(words, capture_output=True, text=True, preexec_fn=cap)


BAD = {
    "cut short": (GOOD[: GOOD.index("%a, %a")], "end of"),
    "unknown op": (GOOD.replace("addf", "plus"), "unknown op 'arith.plus'"),
    "undefined value": (GOOD.replace("%a, %a", "%a, %b"), "%b"),
    "wrong type": (GOOD.replace("%a : tensor<4xf32>", "%a : tensor<4xf64>"), "tensor<4xf64>"),
    "nested regions": ("module {" * 100_000 + "}" * 100_000, "nested more than 100"),
    "long dimension": (shaped([10**22]), "does not fit in 64 bits"),
}


@pytest.mark.parametrize("kind", BAD)
def test_plait_opt_says_where(tmp_path, kind):
    text, message = BAD[kind]
    (path := tmp_path / "bad.mlir").write_text(text)
    run = capped("plait-opt", path)
    first = run.stderr.splitlines()[0]
    assert run.returncode == 1
    assert re.match(rf"{re.escape(str(path))}:\d+:\d+: error: .*{re.escape(message)}", first)


@pytest.mark.parametrize(
    ("gib", "message"),
    [(65, "1:1: error: the file has 69,793,218,560 bytes"), (5, "out of memory")],
)
def test_a_huge_file(tmp_path, gib, message):
    with open(path := tmp_path / "sparse.mlir", "wb") as file:
        file.truncate(gib << 30)
    run = capped("plait-opt", path)
    assert run.returncode == 1 and message in run.stderr and "Traceback" not in run.stderr


@pytest.mark.parametrize("use", [plait.compile, plait.interpret])
@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ([1] * 65, "rank 65, and the limit is 64"),
        ([2**40, 2**40], r"2\^80 or more, and the limit is 2\^56"),
        ([0, 2**40, 2**40], r"2\^80 or more"),
    ],
)
def test_values_past_a_limit_are_read_but_not_run(use, sizes, message):
    module = plait.parse(shaped(sizes))
    with pytest.raises(plait.VerifyError, match=f"<string>:2:1: error: .*{message}"):
        use(module)


def test_the_highest_rank_runs(plait_command):
    assert plait_command("run", shaped([1] * 62 + [2, 3]), "--check").status == 0


def test_calls_that_double_at_each_level():
    assert plait.compile(doubling_calls(6))(2.0) == 2
    with pytest.raises(plait.VerifyError, match=r":\d+:\d+: error: .* more than 1,000,000 ops"):
        plait.compile(doubling_calls(40))


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.replace("\n", "\r\n"),
        GOOD.replace("\n", "\r"),
        "\N{BYTE ORDER MARK}" + GOOD,
        GOOD.replace(" ", "\t"),
        GOOD.rstrip(),
        GOOD.replace("Doubles", "Größe mal 2 \N{LINE SEPARATOR} 二倍"),
    ],
    ids=["crlf", "cr", "bom", "tabs", "no final newline", "non-ascii"],
)
def test_files_as_people_save_them(plait_command, saved):
    clean, other = (plait_command("compile", text, "--emit llvm") for text in (GOOD, saved))
    assert clean.status == 0 and other == clean
