"""Optimises LLVM IR for a target, and links its machine code into this process."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from itertools import count
from typing import Any, NamedTuple, cast

import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

from plait.support import disk_cache
from plait.support.background import Background
from plait.targets import CpuTarget

# Code is generated for these and the target's features. Naming the core itself would let LLVM use
# whatever else that core has, which `require_runnable` could not check.
_BASELINES = {"x86_64": "x86-64", "aarch64": "generic"}

_libraries = count()
_LIBRARIES_FOR_EACH_LINKER = 8
"""A linker keeps 9 KB of each library that it has unloaded, until it goes itself."""

# A fork waits for any thread that is inside LLVM, so that the child can load and unload code.
_LOCK = llvm.ffi.lib._lock._lock
os.register_at_fork(
    before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
)


class MachineCode(NamedTuple):
    bitcode: bytes
    """The optimised module that it was generated from."""
    object: bytes
    parts: tuple[MachineCode, ...] = ()
    """Other modules, with functions that this one calls."""


def generate(text: str, target: CpuTarget, level: int = 2) -> MachineCode:
    with optimized(text, _machine(target), level) as module:
        # Generating code changes the module, so the bitcode is taken first.
        return MachineCode(module.as_bitcode(), _machine(target, level > 0).emit_object(module))


class Generator:
    """Generates a program's parts on another thread, while its caller makes the next ones.

    They take turns, since llvmlite lets only one thread at a time into LLVM.
    """

    def __init__(self, target: CpuTarget) -> None:
        self._target, self._abandoned = target, False
        self._jobs: list[Background[MachineCode | None]] = []

    def __len__(self) -> int:
        return len(self._jobs)

    @contextmanager
    def abandoned_on_error(self) -> Iterator[None]:
        """An error drops the parts that have not begun, which would hold up the process's exit."""
        try:
            yield
        except BaseException:
            self._abandoned = True
            raise

    def add(self, text: str) -> None:
        self._jobs.append(Background(partial(self._after, self._jobs[-1:], text)))

    def _after(self, earlier: list[Background[Any]], text: str) -> MachineCode | None:
        for job in earlier:
            job.result()
        return None if self._abandoned else generate(text, self._target)

    def finish(self, text: str, meanwhile: Callable[[], object]) -> MachineCode:
        """The code of one more text, with the others as its parts."""
        if not self._jobs:
            return generate(text, self._target)
        self.add(text)
        meanwhile()
        *parts, last = (cast(MachineCode, job.result()) for job in self._jobs)
        return last._replace(parts=tuple(parts))


def generate_cached(text: str, target: CpuTarget) -> MachineCode:
    key = disk_cache.key_of(text.encode(), target.identity)
    if (code := disk_cache.load(key)) is None:
        disk_cache.store(key, code := generate(text, target))
    return code


def link_object(texts: Sequence[str], exported: Collection[str], target: CpuTarget) -> bytes:
    """One object file of several modules, in which only these functions can be seen."""
    with llvm.create_context() as context, llvm.parse_assembly(texts[0], context) as module:
        for text in texts[1:]:
            module.link_in(llvm.parse_assembly(text, context))
        for symbol in (*module.functions, *module.global_variables):
            if not symbol.is_declaration and symbol.name not in exported:
                symbol.linkage = "internal"
        _optimize(module, _machine(target))
        return _machine(target).emit_object(module)


@contextmanager
def optimized(text: str, machine: llvm.TargetMachine, level: int = 2) -> Iterator[llvm.ModuleRef]:
    with _opened(text) as module:
        _optimize(module, machine, level)
        yield module


def _optimize(module: llvm.ModuleRef, machine: llvm.TargetMachine, level: int = 2) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    # Loops that ask for it in their metadata are still unrolled.
    options.loop_unrolling = options.loop_interleaving = False
    options.loop_vectorization = options.slp_vectorization = False
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    builder = llvm.create_pass_builder(machine, options)
    with builder, _Passes(builder) as passes:
        passes.run(module, builder)


class _Passes(llvm.ModulePassManager):
    """The usual pipeline. llvmlite's own class inherits a `_dispose` that frees nothing."""

    def __init__(self, builder: llvm.PassBuilder) -> None:
        usual = builder.getModulePassManager()
        super().__init__(usual._ptr)
        usual.detach()

    def _dispose(self) -> None:
        NewPassManager._dispose(self)


def backend(triple: str) -> llvm.Target:
    _initialize()
    return llvm.Target.from_triple(triple)


def disassemble(bitcode: bytes, parts: Sequence[bytes] = ()) -> str:
    with _opened(bitcode, parts) as module:
        return str(module)


def assembly(bitcode: bytes, target: CpuTarget, parts: Sequence[bytes] = ()) -> str:
    with _opened(bitcode, parts) as module:
        return _machine(target).emit_assembly(module)


class Library:
    """Loaded code, which maps its exports to addresses and stays for as long as it is held."""

    def __init__(self, tracker: llvm.ResourceTracker, linker: llvm.LLJIT) -> None:
        self._tracker = tracker
        # The code must go before its linker, an order that the garbage collector ignores.
        weakref.finalize(self, lambda _: tracker.close(), linker).atexit = False

    def __getitem__(self, symbol: str) -> int:
        return self._tracker[symbol]


def load(code: MachineCode, imports: Mapping[str, int], exports: Iterable[str]) -> Library:
    library = llvm.JITLibraryBuilder()
    for each in (code, *code.parts):
        library.add_object_img(each.object)
    library.add_current_process()
    for symbol, address in imports.items():
        library.import_symbol(symbol, address)
    for symbol in exports:
        library.export_symbol(symbol)
    number = next(_libraries)
    linker = _linker(number // _LIBRARIES_FOR_EACH_LINKER)
    return Library(library.link(linker, f"plait{number}"), linker)


@contextmanager
def _opened(source: str | bytes, parts: Sequence[bytes] = ()) -> Iterator[llvm.ModuleRef]:
    """A module must be freed before its context, an order that the garbage collector ignores."""
    parse = llvm.parse_assembly if isinstance(source, str) else llvm.parse_bitcode
    with llvm.create_context() as context, parse(source, context) as module:
        for part in parts:
            module.link_in(llvm.parse_bitcode(part, context))
        yield module


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@cache
def _machine(target: CpuTarget, optimizes: bool = True) -> llvm.TargetMachine:
    return backend(target.triple).create_target_machine(
        cpu=_BASELINES[target.architecture],
        features=",".join(f"+{feature}" for feature in sorted(target.features)),
        opt=2 if optimizes else 0,
        reloc="pic",
        codemodel="small",
    )


@lru_cache(maxsize=1)
def _linker(_generation: int) -> llvm.LLJIT:
    # JITLink keeps a library's sections together, as the small code model needs.
    _initialize()
    return llvm.create_lljit_compiler(use_jit_link=True)
