"""Tidies a converted tree: drops what nothing uses, unifies symbols and numbers the stages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count

from plait.nest.affine import Affine
from plait.nest.expr import Expr
from plait.nest.folding import rewrite
from plait.nest.tree import (
    Alloc,
    Body,
    Buffer,
    If,
    Let,
    Node,
    Path,
    Stage,
    Store,
    While,
    edited,
    walk,
    with_bodies,
)

SERIAL_STEP = 1024
"""Leaves room for the stages that directives add."""


def substituted(body: Body, values: Mapping[str, Affine]) -> Body:
    def constraints(given: Iterable[Affine]) -> tuple[Affine, ...]:
        return tuple(dict.fromkeys(constraint.substitute(values) for constraint in given))

    def change(node: Node) -> list[Node] | None:
        if not isinstance(node, Stage):
            return None
        stage = node.rewritten(lambda roots: rewrite(roots, values=values))
        return [replace(stage, domain=constraints(stage.domain), terms=constraints(stage.terms))]

    return edited(body, change) if values else body


def _names(exprs: Iterable[Expr]) -> Iterator[str]:
    return (name for expr in exprs for name in (*expr.reads, *expr.variables))


def _to_run(stage: Stage, path: Path) -> Iterator[str]:
    """The buffers and symbols that a stage needs if it is kept at all."""
    yield from (parent.flag for parent in path if isinstance(parent, If | While))
    yield from (name for c in (*stage.domain, *stage.terms) for name in c.variables)
    yield from _names(check.condition for check in stage.checks)
    if stage.pure:
        yield stage.stores[0].buffer


def _used(body: Body, buffers: Mapping[str, Buffer]) -> set[str]:
    """The buffers and symbols that a result, an argument, a global or a check depends on."""
    needs: defaultdict[str, list[str]] = defaultdict(list)
    pending = [name for name, buffer in buffers.items() if buffer.role in ("argument", "result")]
    for name, buffer in buffers.items():
        needs[name] += (variable for size in buffer.shape for variable in size.variables)
    for node, path in walk(body):
        if isinstance(node, Let):
            needs[node.symbol].append(node.source)
        elif isinstance(node, Stage):
            common = list(_to_run(node, path))
            pending += common if node.checks else ()
            pending += (name for name in node.writes if buffers[name].role == "global")
            for number, store in enumerate(node.stores):
                first = node.init[number : number + 1] if node.init else ()
                needs[store.buffer] += (*common, *_names((store.value, *store.indices, *first)))
    used: set[str] = set()
    while pending:
        if (name := pending.pop()) not in used:
            used.add(name)
            pending += needs[name]
    return used


def pruned(body: Body, buffers: Mapping[str, Buffer]) -> tuple[Body, dict[str, Buffer]]:
    """The tree and buffers that are left when nothing unused is, with the stages numbered."""
    used, serials = _used(body, buffers), count(SERIAL_STEP, SERIAL_STEP)

    def is_used(store: Store) -> bool:
        return store.buffer in used

    def prune(nodes: Body) -> Iterator[Node]:
        for node in nodes:
            if isinstance(node, Stage):
                stores = tuple(filter(is_used, node.stores))
                init = node.init and tuple(e for e, s in zip(node.init, node.stores) if is_used(s))
                if stores or node.checks:
                    yield replace(node, serial=next(serials), stores=stores, init=init)
            elif isinstance(node, Alloc):
                if node.buffer in used and buffers[node.buffer].role == "temporary":
                    yield node
            elif isinstance(node, Let):
                if node.symbol in used:
                    yield node
            elif (kept := with_bodies(node, [tuple(prune(b)) for b in node.bodies])).stages:
                yield kept

    return tuple(prune(body)), {name: b for name, b in buffers.items() if name in used}
