"""Output folders: nothing is overwritten unasked, and nothing is written among the data."""

import csv
import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from imaging.core.errors import Failure, InputError, listing
from imaging.core.files import from_cell, remove, write_csv, write_text

FAILURES = "failures.csv"
_PREVIOUS = "previous"
_LOCK = ".lock"
_MADE = ".imaging"  # lists what this program put in the folder: nothing else is ever replaced


def check_output(out: Path, data: object, ours: Sequence[str], overwrite: bool) -> None:
    """Refuse a folder that cannot take the files named in `ours`. Nothing is written."""
    if isinstance(data, str | Path) and Path(data).is_dir() and out.resolve().is_relative_to(Path(data).resolve()):
        raise InputError(f"{out}: this is inside the data folder, which is never written to. Choose another --out.")
    nearest = next(folder for folder in (out, *out.absolute().parents) if os.path.lexists(folder))
    if not nearest.is_dir():
        raise InputError(f"{nearest}: this is a file, and the results need a folder. Choose another --out.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest}: you may not write here. Choose another --out.")
    present = {name for name in (*ours, _PREVIOUS) if os.path.lexists(out / name)}
    if foreign := sorted(present - _made(out)):
        raise InputError(f"{out}: this folder holds {listing(foreign)}, made by something else. Choose another --out.")
    if present and not overwrite:
        mend = " To go on with it, pass --resume." * ("config.yaml" in present and "model" not in present)
        raise InputError(f"{out}: this folder already holds results. Choose another --out, or pass --overwrite.{mend}")


@contextmanager
def replacing(out: Path, ours: Sequence[str], resume: bool = False, overwrite: bool = True) -> Iterator[None]:
    """Earlier results wait in `previous/` until the new ones are whole. Other files in the folder are left alone.

    One command at a time may write here. Without `overwrite`, results that another has written meanwhile are kept.
    """
    with alone_in(out):
        check_output(out, None, ours, overwrite or resume)
        made = _made(out) | {*ours, _PREVIOUS}
        write_text(out / _MADE, "\n".join(sorted(made)))
        try:
            if not resume:
                _set_aside(out, ours)
            for scratch in out.glob(".partial-*"):
                remove(scratch)
            yield
            remove(out / _PREVIOUS)
        finally:
            with suppress(OSError):
                write_text(out / _MADE, "\n".join(sorted(name for name in made if os.path.lexists(out / name))))


def _set_aside(out: Path, ours: Sequence[str]) -> None:
    """Once `previous/` exists, whatever lies beside it is an unfinished attempt."""
    unfinished, moving = (out / _PREVIOUS).exists(), out / f".{_PREVIOUS}"
    for name in ours:
        if unfinished:
            remove(out / name)
        elif os.path.lexists(out / name):
            moving.mkdir(exist_ok=True)
            (out / name).rename(moving / name)
    if moving.exists():
        moving.rename(out / _PREVIOUS)


@contextmanager
def alone_in(out: Path) -> Iterator[None]:
    """Keeps other commands from writing here. The same thread may enter again."""
    with room_in(out):
        out.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(out.resolve() / _LOCK, is_singleton=True).acquire(timeout=0)
        except Timeout:
            raise InputError(f"{out}: another command is writing here. Wait for it, or choose another --out.") from None
        with held:
            yield


@contextmanager
def room_in(out: Path) -> Iterator[None]:
    """Libraries report a full disk with errors of their own, so it is known by the system's words."""
    try:
        yield
    except Exception as error:
        causes = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
        if cause := next((cause for cause in causes if cause in str(error)), None):
            raise InputError(
                f"{out}: the results could not be written ({cause}). "
                "Make room and run the same command again, for training with --resume."
            ) from None
        raise


def _made(out: Path) -> set[str]:
    file = out / _MADE
    return set(file.read_text(encoding="utf-8", errors="replace").split()) if file.is_file() else set()


def write_failures(out: Path, failures: Sequence[Failure]) -> None:
    if failures:
        write_csv(out / FAILURES, ["case", "cause"], map(asdict, failures))
    else:
        remove(out / FAILURES)


def read_failures(out: Path) -> tuple[Failure, ...]:
    if not (out / FAILURES).exists():
        return ()
    with (out / FAILURES).open(newline="", encoding="utf-8") as file:
        return tuple(Failure(from_cell(row["case"]), from_cell(row["cause"])) for row in csv.DictReader(file))
