"""Has Lark make the grammar's LALR(1) tables, and turns them into plain data."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from lark import Lark
from lark.lexer import PatternRE, PatternStr, TerminalDef
from lark.parsers.lalr_analysis import Shift

from plait.parser.grammar import STARTS
from plait.parser.tables import END, PLACEHOLDER, Rule, Tables

_NESTING = {**dict.fromkeys("([{<", 1), **dict.fromkeys(")]}>", -1)}


def build_lark(grammar: str) -> Lark:
    return Lark(
        grammar,
        parser="lalr",
        lexer="basic",
        start=list(STARTS),
        edit_terminals=_bound_keyword,
        g_regex_flags=re.ASCII,
    )


def generate(grammar: str) -> Tables:
    lark: Any = build_lark(grammar)
    table = lark.parser.parser._parse_table
    numbers = {rule: number for number, rule in enumerate(lark.rules)}
    terminals = sorted(lark.terminals, key=_precedence)
    lexers: dict[tuple[str, ...], int] = {}
    rows: dict[tuple[tuple[str, int], ...], dict[str, int]] = {}
    actions, lexer_of = [], []
    for state in range(len(table.states)):
        moves = {
            str(symbol): target if action is Shift else ~numbers[target]
            for symbol, (action, target) in table.states[state].items()
        }
        actions.append(rows.setdefault(tuple(sorted(moves.items())), moves))
        accepted = tuple(terminal.name for terminal in terminals if terminal.name in moves)
        lexer_of.append(lexers.setdefault(accepted, len(lexers)))
    symbols = (symbol for rule in lark.rules for symbol in rule.expansion)
    return Tables(
        starts={str(name): (table.start_states[name], table.end_states[name]) for name in STARTS},
        actions=actions,
        rules=[_rule(rule) for rule in lark.rules],
        lexer_of=lexer_of,
        lexers=list(lexers),
        patterns={terminal.name: terminal.pattern.to_regexp() for terminal in terminals},
        spellings={t.name: str(t.pattern.raw or t.name) for t in terminals} | {END: ""},
        kept={str(s.name) for s in symbols if s.is_term and not s.filter_out},
        nesting={t.name: step for t in terminals if (step := _NESTING.get(t.pattern.value))},
    )


def _bound_keyword(terminal: TerminalDef) -> None:
    terminal.name, pattern = str(terminal.name), terminal.pattern
    if isinstance(pattern, PatternStr) and pattern.value.isidentifier():
        terminal.pattern = PatternRE(rf"{pattern.value}(?![\w$.])", raw=f'"{pattern.value}"')
        terminal.priority = 1


def _precedence(terminal: TerminalDef) -> tuple[object, ...]:
    """The order in which Lark's own lexer tries terminals."""
    pattern = terminal.pattern
    is_regular = isinstance(pattern, PatternRE)
    return -terminal.priority, -pattern.max_width, -len(pattern.value), is_regular, terminal.name


def _rule(rule: Any) -> Rule:
    method = rule.alias or rule.options.template_source or rule.origin.name
    plan = tuple(_plan(rule))
    whole = plan == tuple((position, False) for position in range(len(rule.expansion)))
    collapses = bool(rule.options.expand1 and not rule.alias)
    size, symbol = len(rule.expansion), str(rule.origin.name)
    return size, symbol, str(method), None if whole else plan, collapses


def _plan(rule: Any) -> Iterator[tuple[int, bool]]:
    symbols = enumerate(rule.expansion)
    for is_absent in rule.options.empty_indices or [False] * len(rule.expansion):
        if is_absent:
            yield PLACEHOLDER, False
            continue
        position, symbol = next(symbols)
        if not (symbol.is_term and symbol.filter_out):
            yield position, not symbol.is_term and symbol.name.startswith("_")
