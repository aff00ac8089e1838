"""plait-opt's pipelines and diagnostics, with passes made for the purpose."""

from dataclasses import dataclass

import pytest
from xdsl.passes import ModulePass

from plait.cli import opt
from plait.dialects.base import location_of
from plait.pipelines.registry import PASSES
from plait.support.diagnostics import Diagnostic, note
from plait.support.remarks import emit

FUNCTION = "func.func @f() {\n  return\n}\n"


@dataclass(frozen=True)
class Announce(ModulePass):
    """Remarks on each function."""

    name = "announce"
    word: str = "hello"

    def apply(self, ctx, op):
        for function in op.ops:
            emit(Diagnostic(self.word, location_of(function), "remark", (note("by the way"),)))


@dataclass(frozen=True)
class Spoil(ModulePass):
    name = "spoil"

    def apply(self, ctx, op):
        for function in op.ops:
            del function.properties["function_type"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(PASSES, "announce", f"{__name__}:Announce")
    monkeypatch.setitem(PASSES, "spoil", f"{__name__}:Spoil")
    monkeypatch.chdir(tmp_path)

    def run(text, *options):
        (tmp_path / "in.mlir").write_text(text)
        return opt.main(["in.mlir", *options]), *capsys.readouterr()

    return run


def test_passes_run_in_order_with_their_options(run):
    status, out, err = run(FUNCTION, "-p", "announce{word=first},announce")
    assert status == 0
    assert "func.func @f" in out
    assert err.index("in.mlir:1:1: remark: first") < err.index("remark: hello")


@pytest.mark.parametrize(
    "pipeline, message",
    [
        ("anounce", "unknown pass 'anounce'\nnote: did you mean 'announce'"),
        ("announce{ward=1}", "has no option 'ward'\nnote: did you mean 'word'"),
        ("announce{", "<pipeline>:1:9: error: cannot read the pipeline: the options have no"),
        ("func.func(inline)", "'inline' runs on 'builtin.module', and not on 'func.func'"),
        ("func.fun(cse)", "unknown op 'func.fun'\nnote: did you mean 'func.func'"),
        ("builtin.module(cse", "expected ',' or ')'"),
        ("tile-loops", "needs the option 'sizes'"),
        ("tile-loops{sizes=4,x}", "takes a list of integers, and not '4,x'"),
        ("translate-to-llvm", "takes the last MLIR level"),
        ("spoil,announce", "the pass 'spoil' made this invalid IR"),
    ],
)
def test_a_failure_leaves_the_output_alone(run, tmp_path, pipeline, message):
    (tmp_path / "out").write_text("before")
    status, out, err = run(FUNCTION, "-p", pipeline, "-o", "out")
    assert (status, out, (tmp_path / "out").read_text()) == (1, "", "before")
    assert message in err


@pytest.mark.parametrize(
    "before, after, complaint",
    [
        ("// expected-remark @+1 {{hell}}", "", ""),
        ("// expected-remark@below {{hello}}\n// expected-note @below {{the way}}", "", ""),
        ("", "// expected-remark @above {{hello}}", ""),
        ("", "// expected-remark @-1 {{hello}}", ""),
        ("// expected-remark-re @+1 {{h{{[aeiou]l+}}o}}", "", ""),
        ("", "", "in.mlir:2:1: error: unexpected remark: hello"),
        ("// expected-remark {{hello}}", "", 'expected remark "hello" was not produced'),
        ("// expected-error @+1 {{hello}}", "", 'expected error "hello" was not produced'),
        ("// expected-remark @+1 {{bye}}", "", 'expected remark "bye" was not produced'),
    ],
)
def test_expectations(run, before, after, complaint):
    text = f"{before}\nfunc.func private @f()\n{after}\n"
    status, _, err = run(text, "-p", "announce", "--verify-diagnostics")
    assert status == bool(complaint) == bool(err)
    assert complaint in err


def test_help_describes_the_passes(run, capsys):
    with pytest.raises(SystemExit):
        run("", "--help")
    lines = [line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines()]
    assert ["--announce", "Remarks on each function."] in lines
    assert ["word=", "(a string, by default hello)"] in lines
    assert any(line[:1] == ["--spoil"] and line[1] in __doc__ for line in lines)
