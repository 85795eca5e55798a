"""Everything that files, patterns and tables say about the cases, before any pixel is read."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from imaging.core.errors import InputError, listing
from imaging.core.terms import Split, Task
from imaging.data.channels import put_in_order
from imaging.data.draft import Found, Request
from imaging.data.given_split import apply_given_split
from imaging.data.joining import join_tables
from imaging.data.layouts import lay_out
from imaging.data.listed import from_paths, image_columns
from imaging.data.names import last_name
from imaging.data.options import DataOptions, Unit
from imaging.data.problems import Kind, Log
from imaging.data.table_masks import TableMasks
from imaging.data.tables import Table, find_column, from_frame, is_mask_column, read_tables
from imaging.data.tree import TABLES, Tree, walk
from imaging.data.where import apply_where
from imaging.data.words import TARGET_COLUMNS, split_named, words
from imaging.io import is_dicom, is_image_name
from imaging.io.faults import reading

if TYPE_CHECKING:
    from pandas import DataFrame

Data: TypeAlias = "str | os.PathLike[str] | DataFrame"

_MOST_TABLES = 32  # a tree with more keeps a table for each case, and only those nearest the root describe them all
_NOT_LABELS = {"submission", "predictions", "failures"}


def discover(
    data: Data,
    options: DataOptions,
    log: Log,
    *,
    cache: Path | None,
    unit: Unit | None = None,
    channel_names: Sequence[str] = (),
    labelled: bool = True,
) -> Found:
    wants_masks = labelled and not options.target and options.task in (None, Task.SEGMENT)
    request = Request(cache, unit, tuple(channel_names), labelled, wants_masks)
    if not isinstance(data, str | os.PathLike):
        found = _from_tables(_with_rows([from_frame(data)], "The DataFrame"), Path.cwd(), options, request, log)
    else:
        found = _from_path(Path(os.path.abspath(Path(data).expanduser())), options, request, log)  # noqa: PTH100
    if labelled and options.unlabelled:
        _pass_over(found, options.unlabelled)
    if labelled or options.where:
        with log.step():
            apply_given_split(found, options)
        with log.step():
            apply_where(found, options.where)
    found.drafts, found.channel_names = put_in_order(found.drafts, request.channel_names, log)
    found.channel_names = found.channel_names or found.descriptor.channels
    found.drafts.sort(key=lambda draft: draft.id)
    return found


def _pass_over(found: Found, folder: Path) -> None:
    """A folder of unlabelled images may lie inside DATA. Those with a mask or a row are cases all the same."""
    if found.root.resolve() in folder.resolve().parents:
        start = f"{folder.resolve().relative_to(found.root.resolve()).as_posix()}/"
        found.drafts = [d for d in found.drafts if d.masks or d.row or not d.id.startswith(start)] or found.drafts


def _from_path(path: Path, options: DataOptions, request: Request, log: Log) -> Found:
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if path.is_file() and path.suffix.lower() in TABLES:
        return _from_tables(_with_rows(read_tables(path, path.name), path), path.parent, options, request, log)
    tree = walk(path) if path.is_dir() else Tree(path.parent)
    if path.is_file():
        with reading(path):
            if not (is_image_name(path) or is_dicom(path)):
                raise InputError(f"{path}: this is neither an image nor a table. Give one of those, or a folder.")
        tree.add(path.name)
    if options.table and str(options.table) != "none":
        file = next((file for file in (options.table, tree.root / options.table) if file.is_file()), options.table)
        return _from_tree(tree, _with_rows(read_tables(file.absolute(), file.name), file), options, request, log, True)
    tables = []
    wanted = request.labelled or options.where or options.group or options.features
    if not options.table and (wanted or not (tree.images or tree.dicoms)):
        for name in _likely_tables(tree):
            with log.step():
                tables += _read_found(tree.root, name)
    return _from_tree(tree, tables, options, request, log, chosen=False)


def _with_rows(tables: list[Table], name: object) -> list[Table]:
    if not any(table.rows for table in tables):
        raise InputError(f"{name}: the table has no rows. Add one for each image, below a row of column names.")
    return tables


def _likely_tables(tree: Tree) -> list[str]:
    names = [name for name in tree.tables if _NOT_LABELS.isdisjoint(words(name.rpartition("/")[2]))]
    depth = max((name.count("/") for name in names), default=0)
    while len(names) > _MOST_TABLES and depth:
        depth -= 1
        names = [name for name in names if name.count("/") <= depth]
    return sorted(names, key=lambda name: split_named(name) is Split.TEST)  # a column is credited to its first table


def _read_found(root: Path, name: str) -> list[Table]:
    try:
        return read_tables(root / name, name)
    except InputError as error:
        raise InputError(f"{error} If it is not needed, name another with --table, or pass --table none.") from None


def _from_tables(tables: list[Table], root: Path, options: DataOptions, request: Request, log: Log) -> Found:
    """A table as DATA. Its folder is searched only for what the table does not give."""
    for table in tables:
        channels = {} if options.images or options.masks else image_columns(table, root)
        has_masks = any(is_mask_column(table, column) for column in table.columns)
        has_classes = options.task is None and find_column(table.columns, *TARGET_COLUMNS, "case")
        if channels and (has_masks or has_classes or not request.masks):
            return from_paths(table, root, channels, options, masks=request.masks)
    return _from_tree(walk(root), tables, options, request, log, chosen=True)


def _from_tree(
    tree: Tree, tables: list[Table], options: DataOptions, request: Request, log: Log, chosen: bool
) -> Found:
    for folder in tree.locked:
        log.fail(Kind.UNREADABLE, folder or ".", "the folder cannot be opened. Check its permissions.")
    for table in tables:
        base = table.path.parent if table.path else tree.root
        by_channel = any(column.lower().startswith("image:") for column in table.columns)
        if (by_channel or not (tree.images or tree.dicoms)) and (channels := image_columns(table, base)):
            return from_paths(table, base, channels, options, masks=request.masks)
    found = lay_out(tree, tables, options, request, log)
    found.lists = [name for name in tree.texts if split_named(name.rpartition("/")[2]) and name.count("/") < 3]
    with log.step():
        _join(found, tree, tables, options, request, chosen)
    return found


def _join(found: Found, tree: Tree, tables: list[Table], options: DataOptions, request: Request, chosen: bool) -> None:
    masks = TableMasks(tree.root, [*tree.images, *tree.dicoms], options, request.masks)
    join_tables(found, tables, options, masks)
    if chosen and not found.joined:
        raise InputError(
            f"{listing(table.name for table in tables)}: no column names the images in {tree.root} "
            f"({listing((draft.id for draft in found.drafts), 2)}). Add a column of file names or paths."
        )
    found.table_chosen = chosen
    found.drafts = [
        draft
        for draft in found.drafts
        if (draft.row or not chosen) and not any(source.path in masks.named for source in draft.channels.values())
    ]
    found.strays = [path for path in found.strays if tree.root / path not in masks.named]
    found.spare_rows = [row for row in found.spare_rows if last_name(row[0]) not in found.passed_over]
