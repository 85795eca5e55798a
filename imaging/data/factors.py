"""The ways in which cases fall into subgroups."""

from collections.abc import Mapping, Sequence

from imaging.data.case import Case
from imaging.data.cohort import Cohort
from imaging.data.facts import Facts
from imaging.data.tables import find_column, need_column
from imaging.data.words import SCANNER_COLUMNS, SITE_COLUMNS, canonical, tidy
from imaging.evaluation.subgroups import age_band, banded

_USUAL = {
    "site": SITE_COLUMNS,
    "sex": ("sex", "gender", "patientsex", "patientgender"),
    "age": ("age", "patientage", "ageyears"),
    "scanner": SCANNER_COLUMNS,
}


def find_factors(cohort: Cohort, by: Sequence[str], site: str | None) -> dict[str, dict[str, str]]:
    """Each case's group, by its id: for the columns in `by`, and for site, sex, age and scanner where those vary."""
    cases, factors, asked = cohort.cases, {}, set()
    columns = list(dict.fromkeys(column for case in cases for column in case.columns))
    usual = {name: find_column(columns, *titles) for name, titles in _USUAL.items()}
    usual["site"] = find_column(columns, site) if site else usual["site"]
    tagged = [name for name in _USUAL if usual[name] or any(name in cohort.facts[case.id].tags for case in cases)]
    for wanted in by:
        column = need_column([*columns, *tagged], wanted, "--by")
        asked.add(column)
        if column in columns and column not in usual.values():
            factors[column] = banded(_values(cases, cohort.facts, column, ""))
    for name in tagged:
        values = _values(cases, cohort.facts, usual[name], name)
        values = [age_band(value) for value in values] if name == "age" else values
        if len(set(values) - {""}) > 1 or asked & {name, usual[name]}:
            factors[usual[name] or name] = values
    return {name: _by_id(cases, own) for name, own in factors.items()}


def sites(cases: Sequence[Case], facts: Mapping[str, Facts], site: str | None) -> list[str]:
    """From the column `site`, else from a column with a usual name, else from the headers. Empty where unknown."""
    columns = {column for case in cases for column in case.columns}
    return _values(cases, facts, find_column(sorted(columns), *([site] if site else SITE_COLUMNS)), "site")


def _by_id(cases: Sequence[Case], values: Sequence[str]) -> dict[str, str]:
    """A study goes by its group's id, and has a value if its images agree on one."""
    held: dict[str, set[str]] = {}
    for case, value in zip(cases, values, strict=True):
        held.setdefault(case.study, set()).update([value] if value else [])
    return {name: own.pop() if len(own) == 1 else "" for name, own in held.items()}


def _values(cases: Sequence[Case], facts: Mapping[str, Facts], column: str | None, tag: str) -> list[str]:
    """Values that differ only in letter case or spacing get one spelling."""
    cells = [case.columns.get(column, "") if column else facts[case.id].tags.get(tag, "") for case in cases]
    spelling = {canonical(cell): tidy(cell) for cell in sorted(set(cells), reverse=True)}
    return [spelling[canonical(cell)] for cell in cells]
