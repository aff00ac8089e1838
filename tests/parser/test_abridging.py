"""Leaving a resource's digits undecoded changes nothing that the parser gives."""

import pytest

from plait.parser import parse, parse_text
from plait.parser.abridging import abridged
from plait.support.errors import PlaitError
from plait.support.text import Text

DIGITS = bytes(range(256)).hex() * 16
MODULE = f"""// größe
func.func @main() -> (tensor<1024xi32>, tensor<1024xi32>) {{
  %a = arith.constant dense_resource<a> : tensor<1024xi32>
  %b = arith.constant dense_resource<b> : tensor<1024xi32>
  return %a, %b : tensor<1024xi32>, tensor<1024xi32>
}}
{{-#
  dialect_resources: {{ builtin: {{
    a: "0x04000000{DIGITS}",
    b: "0x04000000{DIGITS[::-1]}"
  }} }}
#-}}
"""


def outcome(read):
    try:
        return str(read())
    except PlaitError as error:
        return str(error)


def test_resources_are_cut_short_and_never_decoded(monkeypatch):
    text, digits = abridged(MODULE.encode())
    assert len(digits) == 2 and len(text) < len(DIGITS)
    monkeypatch.delattr(Text, "decoded")
    assert DIGITS in str(parse_text(Text(MODULE.encode()))).lower()


@pytest.mark.parametrize(
    "text",
    [
        MODULE,
        MODULE.replace("\n", "\r\n"),
        f"\N{BYTE ORDER MARK}{MODULE}",
        MODULE.replace('",\n', 'g0",\n'),
        MODULE.replace('",\n', '0",\n'),
        MODULE.replace('",\n', '00",\n'),
        MODULE.replace('",\n', '\n0",\n'),
        MODULE.replace("#-}", "#-} stray"),
        MODULE.replace("return %a", "return %c"),
        MODULE[: MODULE.rindex('"')],
        f'// c: "0x{DIGITS}"\n{MODULE}',
        f'module attributes {{a.b = #x.y<\nc: "0x{DIGITS}"\n>}} {{}}',
    ],
    ids=range(12),
)
def test_the_outcome_is_that_of_the_whole_text(text):
    assert outcome(lambda: parse_text(Text(text.encode()))) == outcome(lambda: parse(text))
