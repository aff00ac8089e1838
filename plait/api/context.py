"""`Context`: what one compiler that embeds plait has added to it, and has heard from it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from plait.dialects.adoption import adopt
from plait.dialects.extensions import Extensions
from plait.dialects.verify import verify
from plait.parser import parse
from plait.pipelines.manager import Manager
from plait.pipelines.registry import PASSES, is_pass_class
from plait.pipelines.spec import read_pipeline
from plait.support.diagnostics import Diagnostic
from plait.support.errors import PlaitError
from plait.support.remarks import listening

if TYPE_CHECKING:
    from plait.api.kernel import Kernel
    from plait.api.schedule import Schedule
    from plait.api.sources import Source


class Context:
    """Two contexts share nothing. An error is raised, and is among the diagnostics too."""

    def __init__(
        self,
        *,
        plugins: bool = True,
        allow_unregistered: bool = False,
        on_diagnostic: Callable[[Diagnostic], object] | None = None,
    ) -> None:
        """Without `plugins`, it ignores what installed packages offer."""
        self._extensions = Extensions(plugins, allow_unregistered)
        self.diagnostics: list[Diagnostic] = []
        """All so far, unless `on_diagnostic` takes them."""
        self._hear = on_diagnostic or self.diagnostics.append

    def register_dialect(self, dialect: Dialect) -> None:
        self._extensions.add_dialect(dialect)

    def register_pass(self, kind: type[ModulePass]) -> None:
        if not is_pass_class(kind):
            raise PlaitError(f"a pass is a subclass of ModulePass with a name, and not {kind!r}")
        if kind.name in PASSES or self._extensions.passes.setdefault(kind.name, kind) is not kind:
            raise PlaitError(f"there is a pass '{kind.name}' already")

    def register_lowering(self, pattern: RewritePattern) -> None:
        """A pattern that rewrites added ops into built-in ones, such as `te.lowering` makes."""
        if not isinstance(pattern, RewritePattern):
            raise PlaitError(f"a lowering is a RewritePattern, and not {pattern!r}")
        self._extensions.lowerings.append(pattern)

    def parse(self, text: str, filename: str = "<string>") -> ModuleOp:
        with self._hearing():
            return parse(text, filename, extensions=self._extensions)

    def run(self, module: ModuleOp, pipeline: str) -> str | None:
        """Run passes on the module, in place. Gives LLVM IR or PTX if the pipeline ends in that."""
        with self._hearing():
            steps = read_pipeline(pipeline, self._extensions)
            adopt(module)
            verify(module)
            return Manager(self._extensions).run(steps, module)

    def compile(self, source: Source | Schedule, *args: Any, **options: Any) -> Kernel:
        """As `plait.compile`, after this context's lowerings."""
        from plait.api.kernel import compile

        with self._hearing():
            return compile(self._lowered(source), *args, **options)

    def interpret(self, source: Source | Schedule, entry: str = "main") -> Callable[..., Any]:
        from plait.api.pipeline import interpret

        with self._hearing():
            return interpret(self._lowered(source), entry)

    def schedule(
        self, source: Source, entry: str = "main", numerics: str | None = None
    ) -> Schedule:
        from plait.api.schedule import Schedule

        with self._hearing():
            return Schedule(self._lowered(source), entry, numerics)

    def _lowered(self, source: Source | Schedule) -> ModuleOp | Schedule:
        from plait.api.schedule import Schedule
        from plait.api.sources import read

        return source if isinstance(source, Schedule) else read(source, self._extensions)

    @contextmanager
    def _hearing(self) -> Iterator[None]:
        try:
            with listening(self._hear):
                yield
        except PlaitError as error:
            self._hear(error.diagnostic)
            raise
