"""What is wrong with a data set. Training stops at the first grave problem; an audit goes on and lists them all."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum

from imaging.core.errors import Failure, InputError


class Kind(StrEnum):
    SETUP = "options and layout"
    UNREADABLE = "unreadable files"
    MISMATCH = "image and mask disagree"
    NO_IMAGE = "labels without images"
    NO_LABEL = "images without labels"
    CONFLICT = "conflicting labels"
    UNLIKE = "unlike the other cases"
    LEAK = "on both sides of the split"
    DUPLICATE = "duplicates"
    OUTLIER = "outliers"
    SHORTCUT = "shortcuts"
    COLUMNS = "clinical columns"


class Effect(StrEnum):
    STOPS = "stops training"
    FAILS = "left out"
    WARNS = "warning"


@dataclass(frozen=True)
class Problem:
    """`case` is empty where the problem is the whole data set's."""

    kind: Kind
    effect: Effect
    case: str
    cause: str

    def __str__(self) -> str:
        return f"{self.case}: {self.cause}" if self.case else self.cause


@dataclass
class Log:
    """Collects problems. Unless `keep_going`, one that stops training is raised at once."""

    keep_going: bool = False
    problems: list[Problem] = field(default_factory=list)

    def stop(self, kind: Kind, cause: str, case: str = "") -> None:
        problem = Problem(kind, Effect.STOPS, case, cause)
        if not self.keep_going:
            raise InputError(str(problem)) from None
        self.problems.append(problem)

    def fail(self, kind: Kind, case: str, cause: str) -> None:
        self.problems.append(Problem(kind, Effect.FAILS, case, cause))

    def warn(self, kind: Kind, cause: str, case: str = "") -> None:
        self.problems.append(Problem(kind, Effect.WARNS, case, cause))

    @contextmanager
    def step(self) -> Iterator[None]:
        """A step that an audit can do without."""
        try:
            yield
        except InputError as error:
            self.stop(Kind.SETUP, str(error))

    @property
    def failures(self) -> tuple[Failure, ...]:
        """One for each case that is left out."""
        causes = {p.case: p.cause for p in reversed(self.problems) if p.effect is Effect.FAILS}
        return tuple(Failure(case, cause) for case, cause in sorted(causes.items()))

    @property
    def notes(self) -> tuple[str, ...]:
        """Warnings about the whole data set."""
        return tuple(p.cause for p in self.problems if p.effect is Effect.WARNS and not p.case)
