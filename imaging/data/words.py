"""The usual spellings of columns, folders and answers. Every rule that goes by a name takes it from here."""

import re
import unicodedata
from functools import lru_cache

from imaging.core.terms import Split

_IDS = ("id", "no", "number", "nr", "num", "code", "key", "uid", "identifier", "ids")
PATIENT_COLUMNS = (
    *(person + kind for person in ("patient", "subject", "participant") for kind in ("", *_IDS)),
    *(person + kind for person in ("pat", "pt", "subj", "person", "anonpatient") for kind in _IDS),
    *("pid", "mrn", "idpatient", "patientmrn", "medicalrecordnumber", "nhsnumber", "hospitalnumber", "patientname"),
)
SPLIT_COLUMNS = ("split", "set", "subset", "partition", "datasplit", "dataset", "fold")
SITE_COLUMNS = ("site", "siteid", "hospital", "institution", "institute", "centre", "center", "location")
VIEW_COLUMNS = ("view", "viewposition", "projection", "appa", "frontallateral")
SCANNER_COLUMNS = ("scanner", "scannermodel", "machine", "machineid", "manufacturer", "vendor", "device")
STUDY_COLUMNS = ("study", "studyid", "studyuid", "studyinstanceuid")
SIDE_COLUMNS = ("side", "laterality", "imagelaterality")
TARGET_COLUMNS = ("label", "labels", "class", "target", "classname", "category")

IMAGE_WORDS = frozenset({"image", "images", "img", "imgs", "imaging", "scan", "scans", "volume", "volumes"})
MASK_WORDS = frozenset(
    {"mask", "masks", "label", "labels", "seg", "segs", "segmentation", "segmentations", "gt", "groundtruth"}
    | {"annotation", "annotations"}
)

TOTALS = frozenset({"total", "totals", "grandtotal", "sum", "mean", "average", "count"})
YES = frozenset({"1", "yes", "y", "true", "positive", "pos", "present"})
NO = frozenset({"0", "no", "n", "false", "negative", "neg", "absent"})
NO_FINDING = frozenset({"no finding", "no findings", "no_finding"})
MISSING = frozenset(
    {"", "?", "_", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "missing", "-", "--", ".", "inf", "-inf"}
)
UNLABELLED = frozenset({"unknown", "unlabeled", "unlabelled"})
HEALTHY = NO | NO_FINDING | {"normal", "healthy", "benign", "control", "none"}

_SPLITS = {
    **dict.fromkeys(("train", "training", "tr", "trainval"), Split.TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), Split.VALIDATION),
    **dict.fromkeys(("test", "testing", "ts", "holdout"), Split.TEST),
}
_SHORT_SPLITS = {"tr", "ts"}  # these count only as in `imagesTs`, not inside other names
_FOLDER_FILLERS = IMAGE_WORDS.union(
    MASK_WORDS, ("set", "data", "dataset", "split", "stage", "cases", "series", "dicom", "png", "jpg", "jpeg", "nifti")
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")


def fold(text: str) -> str:
    """Text without the differences of letter case and Unicode form that people and file systems bring in."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


def bare(name: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", fold(name))


def tidy(cell: str) -> str:
    """A label as it is shown: single spaces, and 1 for 1.0."""
    number = _WHOLE_NUMBER.fullmatch(cell)
    return number[1] if number else " ".join(cell.split())


@lru_cache(maxsize=4096)
def canonical(cell: str) -> str:
    """A label as it is compared."""
    return fold(tidy(cell))


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """`imagesTr` gives images and tr. `Ground Truth` is one word."""
    return tuple(word.lower() for word in _WORD.findall(re.sub(r"(?i)ground[ _-]?truth", "gt", name)))


@lru_cache(maxsize=4096)
def split_named(name: str) -> Split | None:
    """The split that a cell, a folder or a file is named after. `train_val_list` is for training."""
    found = set(words(name)) if _only_says_split(name) else set(words(name)) - _SHORT_SPLITS
    named = {_SPLITS[word] for word in found if word in _SPLITS}
    if named == {Split.TRAIN, Split.VALIDATION}:
        return Split.TRAIN
    return named.pop() if len(named) == 1 else None


@lru_cache(maxsize=4096)
def split_folder(name: str) -> Split | None:
    """The split that a folder stands for. `imagesTs` and `stage_2_test` do; `stress_test_positive` does not."""
    return split_named(name) if _only_says_split(name) else None


def _only_says_split(name: str) -> bool:
    return all(word in _SPLITS or word in _FOLDER_FILLERS or word.isdecimal() for word in words(name))


def natural(name: str) -> list[tuple[int, int, str]]:
    """A sort key that puts 2 before 10."""
    return [(0, int(part), "") if part.isdecimal() else (1, 0, part) for part in re.split(r"(\d+)", canonical(name))]
