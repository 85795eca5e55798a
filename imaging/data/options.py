"""The options that say where the cases are and what their labels mean."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from imaging.core.schema import Schema
from imaging.core.terms import Modality, Task

Unit = Literal["file", "series"]


class Readers(StrEnum):
    """How the outlines of several readers become one."""

    MAJORITY = "majority"
    UNION = "union"
    INTERSECTION = "intersection"


def _text(value: Any) -> Any:
    """YAML turns `yes` and `1` into other types, and Python users pass paths."""
    if isinstance(value, PurePath):
        return value.as_posix()
    return str(value) if isinstance(value, int | float) else value


def _words(value: Any) -> Any:
    if isinstance(value, str):
        return [word.strip() for word in value.split(",") if word.strip()]
    return () if value is None else [value] if isinstance(value, int) else value


def _conditions(value: Any) -> Any:
    if isinstance(value, Mapping):
        value = [f"{column}={cell}" for column, cells in value.items() for cell in _several(cells)]
    conditions = () if value is None else _several(value)
    for condition in conditions:
        if isinstance(condition, str) and "=" not in condition.strip()[1:]:
            raise ValueError(f"'{condition}' is not a condition. Write COLUMN=VALUE, such as view=PA.")
    return conditions


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _label_map(value: Any) -> Any:
    if value is None:
        return {}
    if isinstance(value, str | list | tuple):  # a plain list selects labels and keeps their names
        return {_text(name): [_text(name)] for name in _words(value)}
    if not isinstance(value, Mapping):
        return value
    return {
        _text(key): [_text(item) for item in entry] if isinstance(entry, list | tuple) else _text(entry)
        for key, entry in value.items()
    }


Text = Annotated[str | None, BeforeValidator(_text)]
Words = Annotated[tuple[str, ...], BeforeValidator(_words)]
LabelMap = dict[str, str | tuple[str, ...]]


class DataOptions(Schema):
    """Every option is described in docs/data.md."""

    task: Task | None = None
    table: Path | None = None
    unlabelled: Path | None = None
    images: Text = None
    masks: Text = None
    where: Annotated[tuple[str, ...], BeforeValidator(_conditions)] = ()
    split: Text = None
    target: Words = ()
    positive: Text = None
    patient: Text = None
    site: Text = None
    group: Words = ()
    features: Words = ()
    text: Text = None
    modality: Modality | None = None

    labels: Annotated[LabelMap, BeforeValidator(_label_map)] = Field(default_factory=dict)
    grades: Words = ()
    validation: float = Field(default=0.15, gt=0, lt=1)
    max_failed: float = Field(default=0.05, ge=0, le=1)
    key: Text = None
    unit: Unit | None = None
    series: Words = ()
    readers: Readers | None = None
    not_outlined: Literal["unknown", "background"] = "unknown"
    run_lengths: Text = None

    @property
    def grouping(self) -> tuple[str, ...]:
        """`group`, in which `patient` stands for the column that the option of that name gives."""
        own = self.patient if self.patient and self.patient != "none" else "patient"
        return tuple(own if name == "patient" else name for name in self.group)
