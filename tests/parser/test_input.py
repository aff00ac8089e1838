"""Any text gives a module or a located error, and quickly."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from text_fuzz import judge
from text_fuzz.damage import damaged
from text_fuzz.sentences import sentence

from plait.dialects.base import location_of
from plait.dialects.syntax.printer import print_module
from plait.dialects.verify import MAX_NESTING
from plait.parser import parse, parse_file
from plait.parser.source import KEPT_WIDTH
from plait.support.errors import ParseError

SAMPLES = sorted((Path(__file__).parents[1] / "lit/parser").glob("roundtrip-*.mlir"))


def error_of(text):
    with pytest.raises(ParseError) as raised:
        parse(text, "in.mlir")
    return str(raised.value)


def test_an_error_shows_its_line_and_what_was_meant():
    assert error_of("module {\n  %x = arith.constnt 1 : i32\n}").splitlines()[:3] == [
        "in.mlir:2:8: error: unknown op 'arith.constnt'",
        "  %x = arith.constnt 1 : i32",
        "       ^",
    ]
    assert "did you mean 'arith.constant'" in error_of("arith.constnt")


def test_the_end_of_the_file_is_named():
    assert "1:9: error: expected '}', a block label or an operation, found the end" in error_of(
        "module {// open\n"
    )


def test_a_byte_order_mark_and_crlf(tmp_path):
    text = "\ufeff// é\r\n%x = arith.constant 1 : i32\r\n"
    (tmp_path / "in.mlir").write_bytes(text.encode())
    for module in (parse(text), parse_file(tmp_path / "in.mlir")):
        location = location_of(module.body.block.first_op)
        assert (location.line, location.column) == (2, 6)
        assert location.text == "%x = arith.constant 1 : i32"


def test_files_that_are_not_text(tmp_path):
    (tmp_path / "in.mlirbc").write_bytes(b"ML\xefR\x0d\x00\xff")
    with pytest.raises(ParseError, match="is MLIR bytecode"):
        parse_file(tmp_path / "in.mlirbc")
    with pytest.raises(ParseError, match="cannot read"):
        parse_file(tmp_path / "absent.mlir")


def test_a_location_does_not_keep_a_weight():
    module = parse(f'%w = arith.constant dense<"0x{"01" * 10**6}"> : tensor<1000000xi8>')
    assert len(location_of(module.body.block.first_op).text) == KEPT_WIDTH


@pytest.mark.parametrize(
    "opener", ["scf.if %c {", "memref.alloca_scope {", "affine.for %i{n} = 0 to 1 {"]
)
def test_nesting_works_up_to_the_limit(opener):
    def nested(depth):
        openers = "".join(opener.replace("{n}", str(n)) for n in range(depth))
        return f"func.func @f(%c: i1) {{ {openers} {'}' * depth} return }}"

    printed = str(parse(nested(MAX_NESTING - 2)))
    assert str(parse(printed)) == printed
    assert "nested more than 100 deep" in error_of(nested(MAX_NESTING))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#a = " + "[" * 10**5, "nested more than"),
        ("#a = affine_map<(i) -> (" + "i + " * 10**5 + "i)>", "nested more than"),
        ("#a = affine_map<(i) -> (" + "-" * 10**4 + "i)>", "nested more than"),
        ("#a0 = 1" + "".join(f"\n#a{n + 1} = [#a{n}, #a{n}]" for n in range(60)), "too far"),
        ("#a0 = 1" + "".join(f"\n#a{n + 1} = [#a{n}]" for n in range(1000)), "too far"),
        ("#a = " + "9" * 10**5, "expected an integer"),
        ("!a = tensor<" + "9" * 10**5 + "xf32>", "does not fit"),
        ("!a = i99999999", "1 to 1024 bits"),
        ("%a:99999999999 = arith.constant 1", "99999999999 are named"),
    ],
    ids=range(9),
)
def test_absurd_input(text, message):
    assert message in error_of(text)


def test_threads_parse_independently():
    texts = [path.read_text() for path in SAMPLES]
    with ThreadPoolExecutor(4) as pool:
        printed = list(pool.map(lambda text: str(parse(text)), texts))
    assert printed == [str(parse(text)) for text in texts]


@pytest.mark.parametrize("make", [damaged, sentence])
@pytest.mark.parametrize("seed", range(4))
def test_fuzzed_text_reads_back_or_has_a_located_error(make, seed):
    chance = random.Random(seed)
    assert {judge(make(chance)) for _ in range(250)} == {"parsed", "refused"}


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_the_generic_form_reads_back(path):
    module = parse_file(path)
    assert str(parse(print_module(module, generic=True))) == str(module)
