"""The record of a prediction in progress, from which the same command goes on after a kill."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

from imaging.core.files import remove, write_text

JOURNAL = ".progress.jsonl"
FILE_COLUMNS = ("mask", "probabilities", "explanation", "explanation_map")  # of a row: paths that belong to its case


class Journal:
    """A first line that identifies model, input and options, then a line for each finished case.

    Only the lines' places are held in memory. Each `rank` but the first has a journal of its own.
    """

    def __init__(self, folder: Path, signature: str, rank: int = 0) -> None:
        self.file, self.signature, self.lock = folder / f"{JOURNAL}{rank or ''}", signature, Lock()
        self.places: dict[str, int] = {}
        self.resumes = False
        with suppress(OSError), self.file.open("rb") as file:
            self.resumes = file.readline().strip() == signature.encode()
            while self.resumes and (line := file.readline()):
                with suppress(ValueError):  # cut short by the kill
                    self.places[json.loads(line)["case"]] = file.tell() - len(line)

    def begin(self) -> None:
        if not self.resumes:
            write_text(self.file, self.signature)

    def absorb(self) -> None:
        """Take over what other ranks have finished."""
        for file in self.file.parent.glob(f"{JOURNAL}[1-9]*"):
            theirs = Journal(file.parent, self.signature, int(file.name.removeprefix(JOURNAL)))
            for case in theirs.places:
                self.add(**theirs.get(case))
            theirs.end()

    def drop_stale(self, stamps: Mapping[str, str]) -> None:
        """Forget the cases whose input has changed or whose files are gone, and delete what is left of them."""
        folder = self.file.parent
        for scratch in list(folder.rglob(".partial-*")) if self.resumes else ():
            remove(scratch)
        for case in list(self.places):
            entry = self.get(case)
            files = [folder / entry["row"][column] for column in FILE_COLUMNS if column in entry["row"]]
            if entry["stamp"] != stamps.get(case) or not all(file.exists() for file in files):
                del self.places[case]
                for file in files:
                    remove(file)

    def add(self, case: str, **entry: Any) -> None:
        """Call once the case's files are whole."""
        line = json.dumps({"case": case, **entry}).encode()
        with self.lock, self.file.open("ab") as file:
            self.places[case] = file.tell() + 1
            file.write(b"\n" + line)

    def get(self, case: str) -> dict[str, Any]:
        with self.file.open("rb") as file:
            file.seek(self.places[case])
            return dict(json.loads(file.readline()))

    def end(self) -> None:
        self.file.unlink()
