"""Derives ops from the grammar, and puts them in a function that defines the values they name."""

import re
from collections import defaultdict
from functools import cache
from math import inf

from lark import Lark

from plait.dialects.syntax.table import SYNTAX
from plait.parser.grammar import STARTS, complete_grammar
from text_fuzz.damage import samples

_TYPES = ["f32", "index", "i1", "i32", "tensor<4x4xf32>", "memref<4xf32>", "vector<4xf32>"]
_DEEPEST = 9
"""Below this, a rule takes its shortest alternative."""


@cache
def _grammar():
    """Each rule's alternatives, the shallowest first, and some spellings of each terminal."""
    text, shapes = complete_grammar()
    lark = Lark(text, parser="lalr", start=[*STARTS])
    corpus, words = "\n".join(samples()), defaultdict(list)
    for terminal in lark.terminals:
        found = {match[0] for match in re.finditer(terminal.pattern.to_regexp(), corpus)}
        literal = [terminal.pattern.value] * (terminal.pattern.type == "str")
        words[terminal.name] = literal or sorted(found, key=lambda word: (len(word), word))[:40]
    for name, syntax in SYNTAX.items():
        words[shapes[id(syntax)]].append(name)
    words["GENERIC_NAME"] = [f'"{name}"' for name in SYNTAX]
    words["VALUE"], words["RESULTS"] = [f"%v{n}" for n in range(len(_TYPES))], ["%r =", "%s:2 ="]
    depths, rules = {name: 0 for name in words if words[name]}, defaultdict(list)
    while True:
        known = len(depths)
        for rule in lark.rules:
            symbols = [str(symbol.name) for symbol in rule.expansion]
            depth = 1 + max((depths.get(symbol, inf) for symbol in symbols), default=0)
            if depth < inf and symbols not in rules[name := str(rule.origin.name)]:
                rules[name].append(symbols)
                depths.setdefault(name, depth)
        if len(depths) == known:
            return rules, words


def _derived(random, symbol, depth):
    rules, words = _grammar()
    if symbol == "type" and random.random() < 0.8:
        return random.choice(_TYPES)
    if symbol not in rules:
        return random.choice(words[symbol])
    is_free = depth < 2 or (depth < _DEEPEST and random.random() < 0.5)
    chosen = random.choice(rules[symbol]) if is_free else rules[symbol][0]
    return " ".join(_derived(random, each, depth + 1) for each in chosen)


def sentence(random):
    parameters = ", ".join(f"%v{n}: {type} " for n, type in enumerate(_TYPES))
    match random.choice(["custom"] * 5 + ["generic", "attribute", "attribute", "start"]):
        case "start":
            return _derived(random, "start", 0)
        case "attribute":
            return f"module attributes {{a.b = {_derived(random, 'attribute', 0)}}} {{}}"
        case symbol:
            op = random.choice(["", "%t = ", "%t = "]) + _derived(random, symbol, 0)
            return f"func.func @main({parameters}) {{\n  {op}\n  return\n}}\n"
