"""Runs a pipeline's steps on a module, and verifies after each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from plait.dialects.adoption import adopt
from plait.dialects.base import location_of
from plait.dialects.extensions import Extensions
from plait.dialects.structure import inner_ops
from plait.dialects.verify import verify
from plait.pipelines.kinds import NamedPipeline, Translation
from plait.pipelines.spec import Nested, Step
from plait.support.diagnostics import note
from plait.support.errors import PlaitError, VerifyError
from plait.transforms.op_pass import OpPass

Instrument = Callable[[ModulePass, Operation], AbstractContextManager[object]]
"""Surrounds each run of a pass on an op."""


class Manager:
    def __init__(
        self, extensions: Extensions, instruments: Sequence[Instrument] = (), verifies: bool = True
    ) -> None:
        self._extensions, self._instruments, self._verifies = extensions, instruments, verifies
        self._text: str | None = None

    def run(self, steps: Sequence[Step], module: ModuleOp) -> str | None:
        """The module is changed in place. Gives the text, if the last step is a translation."""
        self._text = None
        self._steps(steps, [module], module)
        return self._text

    def _steps(self, steps: Sequence[Step], around: list[Operation], root: ModuleOp) -> None:
        """On each of these ops."""
        for step in steps:
            for op in around:
                if isinstance(step, Nested):
                    self._nested(step, op, root)
                elif isinstance(step, NamedPipeline) and isinstance(op, ModuleOp):
                    self._steps(step.passes(op), [op], root)
                else:
                    self._apply(step, op, root, op is around[-1])

    def _nested(self, nest: Nested, op: Operation, root: ModuleOp) -> None:
        for step in nest.steps:
            anchors = [o for o in inner_ops(op) if nest.anchor in (o.name, o.regions and "any")]
            by_function = nest.anchor == "func.func" and not isinstance(step, OpPass | Nested)
            self._steps([step], [op] if by_function else anchors, root)

    def _apply(self, step: ModulePass, op: Operation, root: ModuleOp, is_last: bool) -> None:
        """The whole module is verified once for all the ops that a step runs on."""
        if self._text is not None:
            raise PlaitError(f"the pass '{step.name}' comes after the module has become text")
        with ExitStack() as instruments:
            for instrument in self._instruments:
                instruments.enter_context(instrument(step, op))
            self._guarded(step, op)
            if self._verifies and is_last:
                _verify_after(step, root)

    def _guarded(self, step: ModulePass, op: Operation) -> None:
        is_added = not type(step).__module__.startswith("plait.")
        try:
            if isinstance(step, OpPass):
                step.run(op)
            elif isinstance(step, Translation) and isinstance(op, ModuleOp):
                self._text = step.text(op)
            elif isinstance(op, ModuleOp):
                step.apply(self._extensions, op)
        except PlaitError:
            raise
        except Exception as error:
            if not is_added:
                raise
            reason = f"{type(error).__name__}: {error}".partition("\n")[0]
            raise PlaitError(f"the pass '{step.name}' failed: {reason}", location_of(op)) from error
        if is_added:
            adopt(op)


def _verify_after(step: ModulePass, module: ModuleOp) -> None:
    try:
        verify(module)
    except VerifyError as error:
        blame = note(f"the pass '{step.name}' made this invalid IR")
        error.diagnostic = replace(error.diagnostic, notes=(*error.diagnostic.notes, blame))
        raise
