"""Damages valid programs, in custom or generic form, by a token, a line or a character."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from plait.dialects.syntax.printer import print_module
from plait.parser import parse
from plait.support.errors import PlaitError

TOKEN = re.compile(r'"[^"\n]*"|[%#@^!]?[\w.]+|->|\S')
_ODD = [
    *("0", "-1", "1.5", "1e999", "0x", "9" * 20, str(2**63 - 1), str(-(2**63)), "?", "%0#9"),
    *("index", "i0", "f8", "tensor<*xf32>", "tensor<0xi1>", "memref<f32>", "vector<2xf32>"),
    *("[]", "{}", "()", "unit", "dense<>", "array<i64>", "affine_map<() -> ()>", '""', "\0", "é"),
]


@cache
def samples():
    """Each top-level op of the tests' programs, with the aliases of its file."""
    found = []
    for path in sorted(Path(__file__).parents[1].glob("**/*.mlir")):
        text = re.sub(r"^\s*//.*\n", "", path.read_text(), flags=re.MULTILINE)
        aliases = "".join(re.findall(r"^[#!]\w+ = .*\n", text, re.MULTILINE))
        parts = re.findall(r"^\w[^\n]*\{\n.*?^\}\n", text, re.MULTILINE | re.DOTALL)
        found += [aliases + part for part in parts if len(part) < 5000]
    return found


@cache
def _generic(text):
    with suppress(PlaitError):
        return print_module(parse(text), generic=True)
    return text


def _token(random, text):
    tokens = [*TOKEN.finditer(text)]
    target = random.choice(tokens)
    alike = [token for token in tokens if token[0][0] == target[0][0]]
    others = [random.choice(each)[0] for each in (tokens, alike, alike)]
    new = random.choice(["", random.choice(_ODD), random.choice(_ODD), *others])
    return text[: target.start()] + new + text[target.end() :]


def _number(random, text):
    target = random.choice([*re.finditer(r"(?<![%\d])\d+|$", text)])
    new = random.choice([0, 1, 2, 3, 7, 64, -1, 2**31, 2**62, 2**63 - 1])
    return f"{text[: target.start()]}{new}{text[target.end() :]}"


def _line(random, text):
    lines = text.splitlines(keepends=True)
    foreign = random.choice(random.choice(samples()).splitlines(keepends=True))
    at = random.randrange(len(lines))
    lines[at : at + random.randrange(2)] = random.choice([[], [random.choice(lines)], [foreign]])
    return "".join(lines)


def _character(random, text):
    at = random.randrange(len(text))
    return text[:at] + random.choice(["", chr(random.randrange(128)) + text[at + 1 :]])


def damaged(random):
    text = random.choice(samples())
    text = _generic(text) if random.random() < 0.4 else text
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        if text.strip():
            text = random.choice([_token, _token, _token, _number, _line, _character])(random, text)
    return text
