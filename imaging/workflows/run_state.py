"""What a run folder remembers of its command, so that `--resume` goes on with that run and no other."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from imaging.core.errors import InputError
from imaging.core.files import digest, write_text
from imaging.core.schema import Schema
from imaging.data import Cohort
from imaging.planning.plan import Plan
from imaging.workflows.settings import Settings, flatten

STATE = ".run.json"
_MOVABLE = {
    "device",
    "cache",
    "cache_gb",
    "loggers",
    "compile",
    "checkpoint_every",
}  # none of these changes what is learned


class RunState(Schema):
    """`given` are the settings as they were given, and `cases` is a digest of the data.

    `spent` is the seconds of the budget that lie behind the last checkpoint. `steps` is known once training has ended.
    """

    given: dict[str, Any]
    plan: Plan
    cases: str
    spent: float = 0
    steps: int = 0

    @classmethod
    def of(cls, settings: Settings, plan: Plan, cohort: Cohort) -> "RunState":
        return cls(given=settings.model_dump(mode="json", exclude_unset=True), plan=plan, cases=_digest(cohort))

    @classmethod
    def read(cls, out: Path) -> "RunState | None":
        try:
            return cls.model_validate_json((out / STATE).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValidationError:
            raise InputError(f"{out / STATE}: this is damaged. Start again with --overwrite, not --resume.") from None

    @classmethod
    def written(cls, out: Path) -> "RunState":
        """That of a run which this job has finished, perhaps on another rank."""
        if (state := cls.read(out)) is None:
            raise InputError(f"{out}: this process cannot see the run. All ranks need --out on a shared file system.")
        return state

    def write(self, out: Path, **changes: Any) -> None:
        write_text(out / STATE, self.model_copy(update=changes).model_dump_json())

    def settings(self, asked: Settings, out: Path) -> Settings:
        """The run's own. Those that are `asked` for may be left out, and may not differ."""
        own = Settings.parse(self.given, str(out / STATE))
        plain, resolved = _flat(own), _flat(own.with_plan(self.plan))
        for key, value in _flat(asked, exclude_unset=True).items():
            if key not in _MOVABLE and value not in (plain[key], resolved[key]):
                raise InputError(
                    f"{out}: this run has {key} = {plain[key]}, and --resume cannot change it to {value}. "
                    "Leave that option out, or start a new run, which --weights can start from this one."
                )
        return own.model_copy(update={key: getattr(asked, key) for key in _MOVABLE & asked.model_fields_set})

    def check(self, cohort: Cohort, out: Path) -> None:
        if _digest(cohort) != self.cases:
            lost = f" ({cohort.failures[0].case}: {cohort.failures[0].cause})" if cohort.failures else ""
            raise InputError(
                f"{cohort.root}: these are not the cases that {out} began with{lost}. Images, labels or the split "
                "have changed. Put the data back as it was, or start again with --overwrite, not --resume."
            )


def remembered_device(out: Path, settings: Settings, resume: bool) -> str:
    """The device that is asked for or, if none is, that of the run to resume."""
    state = RunState.read(out) if resume and "device" not in settings.model_fields_set else None
    return str(state.given.get("device", settings.device)) if state else settings.device


def _flat(settings: Settings, **dumping: bool) -> Mapping[str, Any]:
    return flatten(settings.model_dump(mode="json", **dumping), "Settings")  # type: ignore[arg-type]


def _digest(cohort: Cohort) -> str:
    """By content, so that the data may be copied to another machine."""
    facts = cohort.facts
    return digest(
        cohort.labels.model_dump_json(),
        [(case.id, case.patient, case.split, sorted(case.targets.items())) for case in cohort.cases],
        [(case.group, *map(case.columns.get, (*cohort.features, cohort.text or ""))) for case in cohort.cases],
        [(facts[key].content, facts[key].outlines.sizes) for key in sorted(facts)],
    )
