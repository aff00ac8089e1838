"""The grammar, and the tables that it is made from, are complete and unambiguous."""

import logging

import lark

from plait.dialects.base import OPS
from plait.dialects.syntax.shapes import WRITERS
from plait.dialects.syntax.table import DIALECT_SYNTAX, SYNTAX, is_op, syntax_of
from plait.parser.generator import build_lark
from plait.parser.grammar import complete_grammar
from plait.parser.shapes import SHAPES


def conflicts(caplog, build):
    """Lark resolves a shift/reduce conflict as a shift, and only logs it."""
    caplog.clear()
    with caplog.at_level(logging.DEBUG, logger="lark"):
        build()
    return [message for message in caplog.messages if "conflict" in message]


def test_the_grammar_has_no_conflict(caplog):
    assert conflicts(caplog, lambda: lark.Lark('start: start start | "a"', parser="lalr"))
    assert not conflicts(caplog, lambda: build_lark(complete_grammar()[0]))


def test_every_op_has_a_custom_form():
    assert [name for name in OPS if syntax_of(name) is None] == []


def test_every_row_is_for_an_op():
    assert [name for name in SYNTAX if not is_op(name)] == []


def test_every_irregular_shape_has_a_builder_and_a_writer():
    shapes = {syntax.shape for syntax in (*SYNTAX.values(), *DIALECT_SYNTAX.values())} - {""}
    assert shapes == set(SHAPES) == set(WRITERS)
