"""Emits one stage at one point, or at one point for each lane: its checks, values and stores."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Sequence
from dataclasses import replace

from xdsl.dialects import builtin
from xdsl.ir import SSAValue

from plait.lowering.to_scf.code import Code, width_of
from plait.lowering.to_scf.memory import Place, read, write
from plait.lowering.to_scf.scope import LANE, Emit, Lanes, Scope
from plait.nest.affine import Affine
from plait.nest.expr import TRUE, Expr
from plait.nest.rounding import roundable
from plait.nest.tree import Stage
from plait.support.chains import Chain
from plait.transforms.to_loop.builder import DIVISIONS


def guarded(
    code: Code,
    scope: Scope,
    constraints: Sequence[Affine],
    emit: Emit,
    some: bool = False,
) -> None:
    """Emit something where the constraints hold: behind a branch, or with some lanes off.
    `some` promises that a lane is left on."""
    if (tests := scope.open(constraints)) is None:
        return
    by_lane = [test for test in tests if LANE in test.variables]
    uniform = [test for test in tests if LANE not in test.variables]

    def masked(scope: Scope) -> None:
        lanes = scope.lanes
        tested = (lanes.constraints if lanes else None) or ()
        if (new := scope.open(test for test in by_lane if test not in tested)) is None:
            return
        if lanes and new:
            mask = code.both([code.holds(test, scope) for test in new])
            scope = replace(scope, lanes=narrowed(code, lanes, mask, new, some))
        emit(scope)

    if uniform:
        condition = code.both([code.holds(test, scope) for test in uniform])
        inside = replace(scope.nested(), facts=scope.facts.assuming(uniform))
        code.branch(condition, lambda: masked(inside))
    else:
        masked(scope)


def narrowed(
    code: Code, lanes: Lanes, mask: SSAValue, tests: Sequence[Affine] | None, some: bool = False
) -> Lanes:
    """The lanes that are also on in `mask`, which makes those tests, if they are affine."""
    mask = code.spread(code.both([mask, lanes.mask] if lanes.mask else [mask]), lanes.width)
    known = None if tests is None or lanes.constraints is None else (*lanes.constraints, *tests)
    return Lanes(lanes.width, mask, known, some and lanes.mask is None)


class Evaluator:
    """Emits expressions. What it has loaded is good only until the next store."""

    def __init__(
        self,
        code: Code,
        scope: Scope,
        inexact: Collection[Expr] = (),
        loaded: ChainMap[Expr, SSAValue] | None = None,
    ) -> None:
        """The divisions in `inexact` may multiply by a reciprocal."""
        self._code, self._scope, self._inexact = code, scope, inexact
        self._loaded = Chain[Expr, SSAValue]() if loaded is None else loaded.new_child()

    def __call__(self, root: Expr) -> SSAValue:
        if (found := self._find(root)) is not None:
            return found
        stack = [root]
        while stack:
            expr = stack[-1]
            if self._find(expr) is not None:
                stack.pop()
                continue
            # The sides of an `if` and a load's indices are emitted on demand.
            needed = expr.args[:1] if expr.op == "if" else () if expr.op == "load" else expr.args
            if missing := [arg for arg in needed if self._find(arg) is None]:
                stack += reversed(missing)
            elif expr.reads or expr.op in DIVISIONS:
                self._loaded[expr] = self._emit(expr)
            else:
                self._scope.values[expr] = self._emit(expr)
        found = self._find(root)
        assert found is not None
        return found

    def _find(self, expr: Expr) -> SSAValue | None:
        found = self._loaded.get(expr) or (None if expr.reads else self._scope.values.get(expr))
        return found and self._code.local(found)

    def _emit(self, expr: Expr) -> SSAValue:
        code, scope = self._code, self._scope
        if (number := expr.number) is not None:
            return code.number(number, expr.type)
        match expr.op:
            case "affine":
                value = code.affine(expr.attribute, scope)
                return (
                    value
                    if expr.type == "index"
                    else code.apply("arith.index_cast", [value], "i64")
                )
            case "holds":
                return code.holds(expr.attribute, scope)
            case "load":
                expr = scope.staged.get(expr, expr)
                return read(code, Place(scope.storage[expr.attribute], expr.args, scope), self)
            case "if":
                return self._choice(expr)
        operands = [self(arg) for arg in expr.args]
        if expr.op == "arith.divf" and self._has_cheap_reciprocal(expr):
            inverse = code.apply(
                "arith.divf", (code.number(1.0, expr.type), operands[1]), expr.type
            )
            return code.apply("arith.mulf", (operands[0], inverse), expr.type)
        if expr.op in DIVISIONS and scope.lanes and scope.lanes.mask and width_of(operands[1]):
            # A lane that is off may hold a value that was never written.
            choice = scope.lanes.mask, operands[1], code.number(1, expr.type)
            operands[1] = code.apply("arith.select", choice, expr.type)
        return code.apply(expr.op, operands, expr.type, expr.attribute)

    def _has_cheap_reciprocal(self, division: Expr) -> bool:
        """Whether the reciprocal is a constant, or one would serve all the lanes."""
        if division not in self._inexact or division.type not in ("f32", "f64"):
            return False
        if (number := division.args[1].number) is not None:
            return 2.0**-126 <= abs(number) <= 2.0**126
        dividend, divisor = map(self._scope.varies, division.args)
        return dividend and not divisor

    def _choice(self, expr: Expr) -> SSAValue:
        code, scope, lanes = self._code, self._scope, self._scope.lanes
        test, then, otherwise = expr.args
        condition = self(test)
        width = lanes.width if lanes and scope.varies(expr) else None

        def side(value: Expr, inside: Scope) -> SSAValue:
            return code.spread(Evaluator(code, inside, self._inexact, self._loaded)(value), width)

        if lanes is None or not width_of(condition):
            sides = (lambda: side(then, scope.nested())), (lambda: side(otherwise, scope.nested()))
            return code.branch(condition, *sides).results[0]
        values = []
        for value, truth in ((then, True), (otherwise, False)):
            inside = scope
            if value.reads:
                mask = condition if truth else code.negated(condition)
                inside = replace(scope, lanes=narrowed(code, lanes, mask, None))
            values.append(side(value, inside))
        return code.apply("arith.select", (condition, *values), expr.type)


def evaluator_for(code: Code, scope: Scope, stage: Stage, relaxed: bool) -> Evaluator:
    return Evaluator(code, scope, roundable(stage) if relaxed and stage.pure else ())


def emit_stage(code: Code, scope: Scope, stage: Stage, relaxed: bool) -> None:
    def emit(scope: Scope) -> None:
        here = scope.specialised(stage)
        scope = replace(scope, updated=here.writes)
        evaluate = evaluator_for(code, scope, here, relaxed)
        for check in (check for check in here.checks if check.condition is not TRUE):
            passed = evaluate(check.condition)
            if scope.lanes and scope.lanes.mask:
                passed = code.apply("arith.ori", (passed, code.negated(scope.lanes.mask)), "i1")
            passed = code.across("and", passed) if width_of(passed) else passed
            code.location = check.location or stage.location
            code.op("cf.assert", [passed], properties={"msg": builtin.StringAttr(check.message)})
        code.location = stage.location
        values = [evaluate(store.value) for store in here.stores]
        for computed in (i for store in here.stores for i in store.indices if i.reads):
            evaluate(computed)
        for store, value in zip(here.stores, values):
            place = Place(scope.storage[store.buffer], store.indices, scope)
            write(code, place, value, evaluate, stage.nontemporal)

    code.location = stage.location
    guarded(code, scope, [scope.resolve(guard) for guard in stage.guards], emit)
