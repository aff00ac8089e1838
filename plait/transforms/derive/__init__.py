"""Turns a declared tree into a derived one: regions, loop bounds and storage from placement.

Each top-level nest is derived by itself, so an edit costs only the nests that it touches.
"""

from __future__ import annotations

from dataclasses import replace
from weakref import WeakKeyDictionary

from plait.nest.tree import Body, Node, Program
from plait.transforms.derive.assembly import assembled
from plait.transforms.derive.companions import with_companions
from plait.transforms.derive.cooperation import cooperating
from plait.transforms.derive.regions import Regions
from plait.transforms.derive.sliding import relocated

_DERIVED: WeakKeyDictionary[Node, Body] = WeakKeyDictionary()


def derive_node(node: Node, program: Program) -> Body:
    if (derived := _DERIVED.get(node)) is None:
        regions = Regions(cooperating(with_companions(node, program), program), program)
        while body := relocated(regions):
            regions = Regions(body, program)
        derived = _DERIVED[node] = assembled(regions, regions.body)
    return derived


def derive(program: Program) -> Program:
    if program.derived:
        return program
    body = tuple(new for node in program.body for new in derive_node(node, program))
    return replace(program, body=body, derived=True)
