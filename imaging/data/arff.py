"""Weka's ARFF files, as rows of text."""

import re

from imaging.core.errors import InputError

_QUOTED = r"""'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+(?:{_QUOTED}|([^\s{{]+))", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|,)\s*(?:(?:{_QUOTED})\s*(?=,|$)|([^,]*))")


def arff_rows(text: str, name: str) -> list[tuple[int, list[str]]]:
    """The attributes' names and then the data, each with its line. Cells are not held to their declared types."""
    header, rows, begun = list[str](), list[tuple[int, list[str]]](), False
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("%"):
            continue
        if not begun:
            begun = line.lower().startswith("@data")
            header += [_unquoted(found) for found in [_ATTRIBUTE.match(line)] if found]
        elif line.startswith("{"):
            raise InputError(f"{name}, line {number}: sparse ARFF is not read. Save the table as dense ARFF or CSV.")
        else:
            cells = [_unquoted(found) for found in _CELL.finditer(line)] if {"'", '"'} & set(line) else line.split(",")
            if len(cells) < len(header):
                raise InputError(
                    f"{name}, line {number}: {len(cells)} cells stand under {len(header)} attributes. "
                    "Separate cells with commas, and write ? for a missing one."
                )
            rows.append((number, cells))
    if not (header and begun):
        raise InputError(f"{name}: an ARFF file needs @attribute lines and then @data. Mend it, or save it as CSV.")
    return [(0, header), *rows]


def _unquoted(found: re.Match[str]) -> str:
    quoted = found[1] or found[2] or ""
    return found[3] or re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nrt" else escape[1], quoted)
