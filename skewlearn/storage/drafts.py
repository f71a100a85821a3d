"""Replacing a file in one step, by way of a draft beside it.

A writer locks its draft, and the system releases that lock however the writer ends. So a draft that
can be locked was left by a process that was killed, and the next save in that folder removes it.
"""

import contextlib
import errno
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":  # There, a file that is open cannot be removed, which is lock enough.
    import fcntl

DRAFTS = "." + "[0-9a-f]" * 32 + ".part"


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` if the block ends without an error."""
    target = Path(path).expanduser().resolve()
    try:
        # Moving a file into place would not ask whether the old one may be written.
        if target.is_file() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
            raise PermissionError(errno.EACCES, "The file is read-only. Choose another name")
        for old in target.parent.glob(DRAFTS):
            with contextlib.suppress(OSError), _locked(old, wait=False):
                old.unlink()
        with _new_draft(target.parent) as draft:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        error.filename = str(path)  # The draft's name would mean nothing to the user.
        raise


@contextlib.contextmanager
def _new_draft(folder: Path) -> Iterator[Path]:
    with contextlib.ExitStack() as stack:
        while True:
            draft = folder / f".{uuid.uuid4().hex}.part"
            draft.touch(exist_ok=False)
            stack.callback(draft.unlink, missing_ok=True)
            with contextlib.suppress(OSError):  # Where nothing can be locked, nothing is removed.
                stack.enter_context(_locked(draft, wait=True))
            if draft.exists():  # Another save may have removed it just before the lock.
                break
        yield draft


@contextlib.contextmanager
def _locked(path: Path, *, wait: bool) -> Iterator[None]:
    if sys.platform == "win32":
        yield
    else:
        with path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield
