"""The user's label map, which selects, names, merges and ignores labels in table cells and masks alike."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from imaging.core.errors import InputError, suggestion
from imaging.data.options import LabelMap
from imaging.data.words import canonical, tidy

BLANK = "blank"
IGNORED = "ignore"


def matches(label: str, spellings: Iterable[str]) -> bool:
    """Whether a label is one of these. Letter case does not count, and `*` stands for any text."""
    label = canonical(label)
    return any(
        fnmatchcase(label, spelling.replace("[", "[[]")) if "*" in spelling else label == spelling
        for spelling in map(canonical, spellings)
    )


@lru_cache(maxsize=4096)
def places_of(label: str, members: tuple[tuple[str, ...], ...]) -> tuple[int, ...]:
    """The groups of spellings that a label belongs to."""
    return tuple(place for place, spellings in enumerate(members) if matches(label, spellings))


def rewrite(label: str, rewrites: dict[str, str]) -> str | None:
    """What a stored label stands for: None if it is ignored, and "" if it is blank with no rule."""
    result = next((to for old, to in rewrites.items() if matches(label or BLANK, [old])), label)
    return None if result is not label and result == IGNORED else tidy(result)


@dataclass(frozen=True)
class Rules:
    """`rewrites` turn one stored label into another. `groups`, if any, are the only labels to learn."""

    rewrites: dict[str, str]
    groups: dict[str, tuple[str, ...]]

    @classmethod
    def read(cls, label_map: LabelMap, stored: Collection[str], share: bool = False) -> "Rules":
        """A list defines a label. So does `liver: 1`, where the data holds a 1 and no label called liver."""
        rewrites, groups = {}, {}
        for key, entry in label_map.items():
            if isinstance(entry, tuple):
                groups[key] = entry
            elif canonical(entry) == IGNORED:
                rewrites[key] = IGNORED
            elif _is_new_name(key, stored) and any(matches(label, [entry]) for label in stored):
                groups[key] = (entry,)
            else:
                rewrites[key] = entry
        rewrites |= dict.fromkeys(groups.pop(IGNORED, ()), IGNORED)
        rules = cls(rewrites, groups)
        if not share:
            rules._check(stored)
        return rules

    def _check(self, stored: Collection[str]) -> None:
        present = sorted({label for old in stored if (label := rewrite(old, self.rewrites))})
        for name, members in self.groups.items():
            if not any(matches(label, members) for label in present):
                wanted = " or ".join(f"'{member}'" for member in members)
                mend = suggestion(members[0], present) if members else "List what it is made of."
                raise InputError(f"labels: '{name}' needs {wanted or 'a label'}, which no case has. {mend}")


def _is_new_name(key: str, stored: Collection[str]) -> bool:
    reserved = canonical(key) == BLANK or key.lstrip("-#").replace(".", "").isdigit()
    return not reserved and not any(matches(label, [key]) for label in stored)
