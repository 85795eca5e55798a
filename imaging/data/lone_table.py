"""A table that names no images, and is the data by itself."""

import os
from contextlib import suppress
from pathlib import Path

from imaging.core.errors import InputError, listing
from imaging.data.discovery import Data
from imaging.data.draft import Request
from imaging.data.joining import join_tables
from imaging.data.layouts import lay_out
from imaging.data.listed import image_columns
from imaging.data.options import DataOptions
from imaging.data.problems import Log
from imaging.data.table_masks import TableMasks
from imaging.data.tables import BARE_TABLES, Table, find_column, from_frame, read_tables
from imaging.data.tree import TABLES, Tree, walk, without_extension
from imaging.io import is_clutter, is_dicom

NO_IMAGES = "none"
_OURS = ".imaging"  # marks a folder of results
_ENDINGS = (*TABLES, *BARE_TABLES)


def find_table(data: Data, options: DataOptions, cache: Path | None) -> Table | None:
    """The table, if `data` is one or holds one and there are no images to go with it, or `--images none` says so."""
    if options.images == NO_IMAGES:
        return read_table(data, options)
    if options.images or options.masks:
        return None
    path = Path(data).expanduser() if isinstance(data, str | os.PathLike) else None
    if path and path.suffix.lower() in BARE_TABLES:
        return read_table(data, options)
    if path and (_holds_images(path) if path.is_dir() else path.suffix.lower() not in TABLES):
        return None
    asked = bool(options.features or options.text)
    try:
        table = read_table(data, options)
    except InputError:
        if asked:
            raise
        return None
    root = table.path.parent if table.path else Path.cwd()
    if _names_files(table) or image_columns(table, root):
        return None
    return None if _holds_images(root) and _joins(table, walk(root), options, cache) else table


def _joins(table: Table, tree: Tree, options: DataOptions, cache: Path | None) -> bool:
    """Whether the table is about these images. Without clinical columns, it is unless they are a stray few."""
    if not (options.features or options.text) and 4 * (len(tree.images) + len(tree.dicoms)) >= len(table.rows):
        return True
    try:
        found = lay_out(tree, [table], options, Request(cache, None, (), labelled=True, masks=False), Log())
        join_tables(found, [table], options, TableMasks(tree.root, (), options, False))
    except InputError as error:
        raise InputError(f"{error} To use the table without images, pass --images none.") from None
    return found.joined


def read_table(data: Data, options: DataOptions, wanted: tuple[str, ...] = ()) -> Table:
    """From a file, a DataFrame, or a folder with one table. Of several sheets, the one with the `wanted` columns."""
    if not isinstance(data, str | os.PathLike):
        name, tables = "The DataFrame", [from_frame(data)]
    else:
        path = Path(data).expanduser()
        path = _table_in(path, options) if path.is_dir() else path
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check the path.")
        if without_extension(path.name) != path.name:
            raise InputError(f"{path}: this is an image, and a table is needed. Give a CSV, Excel or ARFF file.")
        name, tables = str(path), read_tables(path, path.name, alone=True)
    if not any(table.rows for table in tables):
        raise InputError(f"{name}: the table has no rows. Add one for each case.")
    wanted = (*wanted, *options.target, *options.features, *filter(None, [options.text]))
    fits = [sum(bool(find_column(table.columns, column)) for column in wanted) for table in tables]
    best = [table for table, fit in zip(tables, fits, strict=True) if fit == max(fits) and table.rows]
    if len(best) > 1 and max(fits):
        raise InputError(f"{listing(table.name for table in best)} all hold such columns. Save one sheet by itself.")
    return max(best or tables, key=lambda table: len(table.rows))


def _table_in(folder: Path, options: DataOptions) -> Path:
    if options.table:
        return options.table if options.table.is_file() else folder / options.table
    tree = walk(folder)
    names = sorted(name for name in (*tree.tables, *tree.dicoms) if name.lower().endswith(_ENDINGS))
    if len(names) != 1:
        held = f"several tables ({listing(names, 4)})" if names else "no table"
        raise InputError(f"{folder}: this folder holds {held}. Give the file of the table to use.")
    return folder / names[0]


def _holds_images(root: Path) -> bool:
    """Stops at the first, so that a folder of images is not searched twice."""
    seen = set()
    for folder, below, names in os.walk(root, followlinks=True):
        tree, place = Tree(Path(folder)), Path(folder).resolve()
        below[:] = [
            name for name in below if not (place in seen or is_clutter(Path(name)) or (place / name / _OURS).exists())
        ]
        seen.add(place)
        for name in names:
            tree.add(name)
        with suppress(OSError, InputError):
            if tree.images or any(is_dicom(tree.root / name) for name in tree.dicoms):
                return True
    return False


def _names_files(table: Table) -> bool:
    """Even if they are missing: to learn without the images that the user expects would be a wrong result."""
    rows = table.rows[:20]
    if any(column.lower().partition(":")[0] == "image" for column in table.columns):
        return True
    return any(2 * sum(without_extension(row[name]) != row[name] for row in rows) > len(rows) for name in table.columns)
