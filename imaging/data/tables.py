"""Tables as people save them, read into rows of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from imaging.core.errors import InputError, suggestion
from imaging.core.files import from_cell
from imaging.data.arff import arff_rows
from imaging.data.tree import WORKBOOKS, without_extension
from imaging.data.words import MASK_WORDS, bare, fold, words

if TYPE_CHECKING:
    from pandas import DataFrame
    from python_calamine import CalamineSheet

BARE_TABLES = (".arff", ".data")  # these never name images
_SAMPLE = 60  # rows that decide the separator and the header
_FEW_KINDS = 30  # of categories in a column, among which the first row's would recur
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_DATUM = re.compile(r"[<>]?[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?|\?|na|nan|n/a|", re.IGNORECASE)
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))


@dataclass(frozen=True)
class Table:
    """Cells are text as typed, without the spaces around it. `lines` gives each row's place in its file."""

    name: str
    columns: tuple[str, ...]
    rows: tuple[dict[str, str], ...]
    lines: tuple[int, ...]
    path: Path | None = None

    def cells(self, column: str) -> list[str]:
        return [row[column] for row in self.rows]

    @property
    def positional(self) -> bool:
        """Whether the columns go by their positions, for lack of a header."""
        return all(column.isdecimal() for column in self.columns)

    def where(self, index: int) -> str:
        return f"{self.name}, line {self.lines[index]}"

    def without_header(self) -> "Table":
        """The same table when its first line proves to be data. Columns are then named by position."""
        names = tuple(str(number + 1) for number in range(len(self.columns)))
        rows = [self.columns, *(row.values() for row in self.rows)]
        named = tuple(dict(zip(names, row, strict=True)) for row in rows)
        return replace(self, columns=names, rows=named, lines=(1, *self.lines))


def find_column(columns: Iterable[str], *wanted: str) -> str | None:
    """The column with the first of these names, whatever its case and punctuation."""
    columns = list(columns)
    for name in wanted:
        found = [name] if name in columns else [column for column in columns if bare(column) == bare(name)]
        if found:
            return found[0]
    return None


def need_column(columns: Iterable[str], wanted: str, option: str) -> str:
    """The column that an option names."""
    columns = list(columns)
    column = find_column(columns, wanted)
    if column is None:
        mend = suggestion(wanted, columns) if columns else "No table names these images. Give one with --table."
        raise InputError(f"{option}: there is no column '{wanted}'. {mend}")
    if f"{column} (2)" in columns:
        raise InputError(f"{option}: two columns are called '{column}'. Rename one of them.")
    return column


def is_mask_column(table: Table, column: str) -> bool:
    """Whether a column is titled `mask:LABEL`, or has a mask's title and image files for cells."""
    if fold(column).startswith("mask:"):
        return True
    titled = MASK_WORDS.intersection(words(column))
    cells = (row[column] for row in table.rows if titled)
    return any(without_extension(cell) != cell or (column == "mask" and cell.count("/") > 1) for cell in cells)


def read_tables(path: Path, name: str | None = None, *, alone: bool = False) -> list[Table]:
    """The table in a text file, or one for each sheet of a workbook that holds any.

    A table that is the data `alone` may have one column, or no header: its columns are then named by position. Rows
    of empty cells inside it are kept, so that its rows can be counted.
    """
    name = name or str(path)
    try:
        sheets = _sheets(path, name) if path.suffix.lower() in WORKBOOKS else {name: _text_rows(path, name, alone)}
    except OSError as error:
        raise InputError(f"{name}: the table cannot be opened ({error.strerror or error}). Check the path.") from None
    if alone:
        sheets = {title: _headed(rows) for title, rows in sheets.items()}
    return [replace(table, path=path) for title, rows in sheets.items() if (table := _shape(title, rows, alone))]


def read_text(path: Path, name: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it again as 'CSV UTF-8' or as .xlsx.") from None


def from_frame(frame: "DataFrame") -> Table:
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = _names([_cell(column) for column in frame.columns])
    filled = frame.astype(object).where(frame.notna(), "")
    rows = tuple(dict(zip(columns, map(_cell, row), strict=True)) for row in filled.itertuples(index=False, name=None))
    return Table("the DataFrame", columns, rows, tuple(range(1, len(rows) + 1)))


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return "|".join(map(_cell, value))
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return from_cell((text if text.isascii() else text.translate(_INVISIBLE)).strip())


def _sheets(path: Path, name: str) -> dict[str, list[tuple[int, list[str]]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        merges = path.suffix.lower() != ".ods"
        sheets = {
            title: _unmerged(book.get_sheet_by_name(title, load_merged_cells=merges), merges)
            for title in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"{name} is not a readable workbook ({error}). Save it again as .xlsx or CSV.") from None
    return {
        f"{name} (sheet {title})" if len(sheets) > 1 else name: [
            (line, [_cell(value) for value in row]) for line, row in enumerate(rows, 1)
        ]
        for title, rows in sheets.items()
    }


def _unmerged(sheet: "CalamineSheet", merges: bool) -> Sequence[Sequence[object]]:
    """A cell that spans rows, such as one patient beside several images, counts in each of them."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _text_rows(path: Path, name: str, alone: bool) -> list[tuple[int, list[str]]]:
    text = read_text(path, name)
    if "\0" in text:
        raise InputError(f"{name} is not UTF-8 text. Save it again as 'CSV UTF-8' or as .xlsx.")
    if path.suffix.lower() == ".arff":
        return [(line, [_cell(cell) for cell in row]) for line, row in arff_rows(text, name)]
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))  # run-length cells are long
    separator = max(
        "\t;," + " " * (path.suffix.lower() in BARE_TABLES), key=lambda candidate: _regularity(text, candidate)
    )
    if alone and separator not in text.lstrip().partition("\n")[0] and _one_column(text):
        separator = ","
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    clean: Callable[[str], str] = str.strip if text.isascii() and "'" not in text else _cell  # the same, but quicker
    rows = [(reader.line_num, list(map(clean, row))) for row in reader]
    if rows and text.count('"') % 2 and any("\n" in cell for cell in rows[-1][1]):
        line = rows[-2][0] + 1 if len(rows) > 1 else 1
        raise InputError(f"{name}, line {line}: a quotation mark is never closed. Close it or remove it.")
    if separator != ",":
        _decimal_points([row for _, row in rows])
    return rows


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """How many of the first rows this separator cuts into equally many cells, and into how many."""
    reader = csv.reader(io.StringIO(text[:1_000_000]), delimiter=separator, skipinitialspace=True)
    widths = Counter(len(row) for _, row in zip(range(_SAMPLE), reader, strict=False) if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _one_column(text: str) -> bool:
    """Whether no separator cuts most of the first rows alike."""
    rows = sum(bool(row) for _, row in zip(range(_SAMPLE), csv.reader(io.StringIO(text[:1_000_000])), strict=False))
    return all(_regularity(text, separator)[0] <= 0.6 * rows for separator in "\t;")


def _decimal_points(rows: list[list[str]]) -> None:
    for row in rows:
        row[:] = [cell.replace(",", ".") if "," in cell and _NUMBER.fullmatch(cell) else cell for cell in row]


def _headed(numbered: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """With a header of positions on line 0, if every cell of the first full row could be one of its column's."""
    filled = [(line, row) for line, row in numbered if any(row)]
    if not filled or not numbered[0][0]:
        return numbered
    rows = [row for _, row in filled[:5000]]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    start = next(place for place, row in enumerate(rows) if len(row) >= width)
    first, below = rows[start], [row for row in rows[start:] if len(row) == width and row != rows[start]]
    counts = any(first[:3] == [str(start + place) for place in range(3)] for start in (0, 1)) and all(
        cell == str(int(first[0]) + place) for place, cell in enumerate(first[:-1])
    )
    votes = [_is_datum(cell, [row[place] for row in below]) for place, cell in enumerate(first[:width])]
    if counts or False in votes or True not in votes:
        return numbered
    return [(0, [str(place + 1) for place in range(width)]), *numbered[numbered.index(filled[start]) :]]


def _is_datum(cell: str, below: list[str]) -> bool | None:
    """None where the column cannot tell: free text, ids, or categories of which some are rare."""
    filled = Counter(map(fold, filter(None, below)))
    if _DATUM.fullmatch(cell) or fold(cell) in filled:
        return True if cell else None
    numbers = sum(count for value, count in filled.items() if _DATUM.fullmatch(value))
    if 2 * numbers > filled.total() or (filled and min(filled.values()) > 1 and len(filled) <= _FEW_KINDS):
        return False
    return True if len(cell.split()) > 8 else None


def _shape(name: str, numbered: list[tuple[int, list[str]]], keep_empty: bool) -> Table | None:
    """Find the header below any title, and drop empty rows, empty columns and repeats of the header.

    A row on line 0 is known to be the header.
    """
    fewest = 1 + any(len(row) > 1 for _, row in numbered)  # cells; a line of spaces is no row of several columns
    empty = [(line, row) for line, row in numbered if keep_empty and len(row) >= fewest and not any(row)]
    numbered = [(line, row) for line, row in numbered if any(row)]
    if not numbered:
        return None
    start = _header_row([row for _, row in numbered[:_SAMPLE]]) if numbered[0][0] else 0
    header, body = numbered[start][1], numbered[start + 1 :]
    body = sorted(body + [one for one in empty if body and numbered[start][0] < one[0] < body[-1][0]])
    for line, row in body:
        if any(row[len(header) :]):
            raise InputError(
                f"{name}, line {line}: {len(row)} cells stand under {len(header)} column names. "
                "Put quotation marks around cells that hold the separator."
            )
    body = [(line, row + [""] * (len(header) - len(row))) for line, row in body if row != header or not numbered[0][0]]
    used = [place for place, title in enumerate(header) if title or any(row[place] for _, row in body)]
    columns = _names([header[place] for place in used])
    kept = (row if len(used) == len(header) else map(row.__getitem__, used) for _, row in body)
    rows = tuple(dict(zip(columns, cells, strict=False)) for cells in kept)
    return Table(name, columns, rows, tuple(line for line, _ in body))


def _header_row(rows: list[list[str]]) -> int:
    """The first row that is about as full as those below, unless a fuller row of words follows it."""
    filled = [sum(map(bool, row)) for row in rows]
    for place, count in enumerate(filled[:-1]):
        following = [cell for cell in rows[place + 1] if cell]
        only_words = not any(re.search(r"^[\d+-]|\.\w+$|[/\\]", cell) for cell in following)
        usual = sorted(filled[place + 1 :])[(len(filled) - place - 1) // 2]
        spans_rows = len(rows[place]) >= len(rows[place + 1]) and rows[place][len(rows[place + 1]) - 1]
        if 2 * count > usual and (spans_rows or not (only_words and len(following) > count)):
            return place
    return 0


def _names(header: Sequence[str]) -> tuple[str, ...]:
    """Unnamed columns go by position, and a repeated name gets a number."""
    seen: Counter[str] = Counter()
    names = []
    for place, title in enumerate(header, 1):
        name = " ".join(title.split()) or str(place)
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(names)
