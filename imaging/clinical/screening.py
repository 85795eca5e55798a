"""Which columns to learn from, and what to call out about them before training."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from imaging.clinical.cells import Rows, Sheet
from imaging.clinical.encoding import Chosen
from imaging.clinical.giveaways import Giveaway, find_giveaways
from imaging.clinical.goal import Goal
from imaging.clinical.identifiers import why_identifier
from imaging.clinical.wording import words_of
from imaging.core.errors import InputError, listing
from imaging.data.options import DataOptions
from imaging.data.tables import find_column, need_column
from imaging.data.words import HEALTHY, PATIENT_COLUMNS, SPLIT_COLUMNS, TARGET_COLUMNS, YES
from imaging.evaluation.intervals import Codes, Floats

ALL = "all"
_MOST_SCREENED = 5000  # patients
_MOST_UNUSED = 200  # columns that are looked at only to judge those that are used
_OFTEN_STATED = 0.05


def reserved_columns(columns: Sequence[str], options: DataOptions, targets: Sequence[str]) -> set[str]:
    """Those that have another part to play, and so are not among `all`."""
    patient = find_column(columns, *filter(None, [options.patient]), *PATIENT_COLUMNS)
    named = (*targets, *options.group, patient, options.split, options.site, options.key, SPLIT_COLUMNS[0])
    return {column for name in named if name and (column := find_column(columns, name))}


def name_columns(
    columns: Sequence[str], features: Sequence[str], text: str | None, reserved: Collection[str]
) -> tuple[list[str], list[str], str | None]:
    """The features that are named, the further ones that `all` brings, and the text. `-NAME` takes one from `all`."""
    text = text and need_column(columns, text, "--text")
    everything = ALL in features
    barred = [
        need_column(columns, name[1:], "--features") for name in features if name[0] == "-" and name not in columns
    ]
    if barred and not everything:
        raise InputError(f"--features: a leading '-' takes a column out of 'all'. Write all,-{barred[0]}.")
    wanted = [name for name in features if name != ALL and (name[0] != "-" or name in columns)]
    named = [
        name for name in dict.fromkeys(need_column(columns, name, "--features") for name in wanted) if name != text
    ]
    further = [name for name in columns if everything and name not in {*named, *barred, *reserved, text}]
    return named, further, text


def choose_columns(
    rows: Rows,
    truth: Floats,
    patients: Codes,
    goal: Goal,
    *,
    features: Sequence[str],
    text: str | None,
    reserved: Collection[str],
    names: Sequence[str] = (),
) -> Chosen:
    """From training rows. `all` stands for every column that is not `reserved`, an identifier or a give-away.

    A column that is named is used whatever it is. `names` are those of the label and its classes.
    """
    sheet = Sheet.of(rows)
    columns = sheet.names
    named, further, text = name_columns(columns, features, text, reserved)
    unused = [name for name in columns if name not in {*named, *further, *reserved, text}]
    looked_at = {*named, *further, *(unused if len(unused) <= _MOST_UNUSED and (named or further) else ())}
    suspects = list(
        _suspects(sheet, [name for name in columns if name in looked_at], np.asarray(truth, float), patients, goal)
    )

    left_out, notes, alarms = dict[str, str](), [], []
    for suspect in suspects:
        subject = f"Column{'s' * (len(suspect.columns) > 1)} {listing(map(repr, suspect.columns))} {suspect.reason}."
        dropped = [name for name in suspect.columns if name in further and suspect.sure]
        left_out |= dict.fromkeys(dropped, suspect.reason)
        if dropped:
            notes.append(f"{subject} Left out; to use it anyway, name it, as in --features all,{dropped[0]}.")
        elif {*named, *further}.issuperset(suspect.columns):
            alarms.append(f"{subject} In use: unless you want that, leave it out of --features, or the scores mislead.")
    if text:
        alarms += _stated_labels(text, sheet.cells(text), names)
    kept = tuple(name for name in columns if name in {*named, *further} and name not in left_out)
    if not kept and not text:
        raise InputError(" ".join(["--features all: no column is left to learn from.", *notes[:3]]))
    return Chosen(kept, text, (*notes, *alarms), left_out, tuple(alarms))


def _suspects(sheet: Sheet, names: Sequence[str], truth: Floats, patients: Codes, goal: Goal) -> Iterator[Giveaway]:
    reasons = {name: why_identifier(name, sheet[name], patients) for name in names}
    yield from (Giveaway((name,), reason) for name, reason in reasons.items() if reason)
    order = np.random.default_rng(0).permutation(len(sheet))
    places = order[np.sort(np.unique(patients[order], return_index=True)[1])][:_MOST_SCREENED]
    sample = sheet.take(places)
    with threadpool_limits(1):
        found = find_giveaways({name: sample[name] for name in names if not reasons[name]}, truth[places], goal)
    yield from found


def _stated_labels(column: str, texts: Sequence[str], names: Sequence[str]) -> list[str]:
    plain = {*HEALTHY, *YES, *TARGET_COLUMNS}
    phrases = [f" {phrase} " for name in names if len(phrase := " ".join(words_of(name))) > 2 and phrase not in plain]
    written = [f" {' '.join(words)} " for text in texts[:_MOST_SCREENED] if (words := words_of(text))]
    stating = sum(any(phrase in text for phrase in phrases) for text in written)
    if stating <= _OFTEN_STATED * len(written):
        return []
    return [
        f"Column '{column}' may give the label away: {stating} of {len(written)} training texts name it or a class. "
        "Notes that were written after the diagnosis make the scores mislead."
    ]
