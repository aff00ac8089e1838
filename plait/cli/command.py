"""What every command does alike: read its input, write its output, and report a failure."""

from __future__ import annotations

import os
import secrets
import signal
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from plait.support.errors import PlaitError
from plait.support.text import Text

STANDARD_STREAM = "-"


def exit_status(command: Callable[[], int | None]) -> int:
    """Run a command. A `PlaitError` becomes a message on standard error, and status 1."""
    try:
        status = command()
        sys.stdout.flush()
    except PlaitError as error:
        print(error, file=sys.stderr)
        return 1
    except MemoryError:
        print(PlaitError("out of memory"), file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader has gone, and Python would complain when it flushes again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status or 0


def read_source(path: str) -> Text:
    """The text of a file, or of standard input for "-"."""
    named = path != STANDARD_STREAM
    try:
        with open(path if named else 0, "rb", closefd=named) as file:
            return Text.read(file, path if named else "<stdin>")
    except OSError as error:
        raise PlaitError(f"cannot read '{path}': {error.strerror}") from None


def write_output(path: str, content: str | bytes) -> None:
    """Write a file, or standard output for "-". A regular file is replaced whole or not at all."""
    write_outputs({path: content})


def write_outputs(contents: Mapping[str, str | bytes]) -> None:
    """No regular file is replaced until all have been written out."""
    with ExitStack() as drafts:
        for path, content in contents.items():
            drafts.enter_context(
                _written(path, content.encode() if isinstance(content, str) else content)
            )


@contextmanager
def _written(path: str, data: bytes) -> Iterator[None]:
    try:
        existing = os.stat(path) if os.path.exists(path) else None
        if path == STANDARD_STREAM or (existing and os.path.samestat(existing, os.fstat(1))):
            sys.stdout.flush()
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        elif existing is None or stat.S_ISREG(existing.st_mode):
            yield from _replace(Path(os.path.realpath(path)), data, existing)
            return
        else:
            Path(path).write_bytes(data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PlaitError(f"cannot write '{path}': {error.strerror}") from None
    yield


def _replace(target: Path, data: bytes, existing: os.stat_result | None) -> Iterator[None]:
    if existing:
        # Renaming needs only the directory's permission, and would overwrite a read-only file.
        os.close(os.open(target, os.O_WRONLY))
    draft = target.with_name(f".plait-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if existing:
                draft.chmod(stat.S_IMODE(existing.st_mode))
            file.write(data)
        yield
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
