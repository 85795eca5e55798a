"""The case: the one shape that every layout compiles to."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from imaging.core.terms import Split
from imaging.io.image import Source


@dataclass(frozen=True)
class View:
    """One picture or volume, from one source or from one source a channel. In a study, `name` is the image's id."""

    channels: tuple[Source, ...]
    name: str = ""


@dataclass(frozen=True)
class MaskSource:
    """A mask file. With a `label`, all that it marks is that label; without, it names its own."""

    source: Source
    label: str | None = None


@dataclass(frozen=True)
class Case:
    """Images that share a `group` are one study, and get one prediction."""

    id: str
    patient: str | None
    views: tuple[View, ...]
    masks: tuple[MaskSource, ...] = ()
    targets: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)
    split: Split | None = None
    group: str | None = None

    @property
    def study(self) -> str:
        """The id that its prediction goes by."""
        return self.group or self.id
