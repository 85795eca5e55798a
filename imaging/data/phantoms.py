"""Synthetic CT scans and studies, for the demo, for tests and for trying things out. They show no person."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from imaging.core.files import write_csv

SPACING = (4.0, 4.0, 5.0)
_ANSWER = ("no", "yes")


def make_phantom(
    seed: int, lesion: bool, shape: tuple[int, int, int] = (48, 48, 20)
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Hounsfield units and labels, X,Y,Z: a body in air with a spine, an organ (1) and perhaps a lesion in it (2)."""
    random = np.random.default_rng(seed)
    axes = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in shape), indexing="ij", sparse=True)

    def ellipsoid(centre: Any, radii: Any) -> Any:
        return sum(((axis - at) / radius) ** 2 for axis, at, radius in zip(axes, centre, radii, strict=True)) < 1

    middle = random.uniform(-0.15, 0.15, 3) + np.array([-0.15, -0.1, 0])
    organ = ellipsoid(middle, random.uniform(0.35, 0.45, 3) * [1, 1, 1.6])
    spot = (
        ellipsoid(middle + random.uniform(-0.12, 0.12, 3), random.uniform(0.15, 0.2) * np.array([1, 1, 1.9])) & lesion
    )
    body, spine = ellipsoid((0, 0, 0), (*random.uniform(0.85, 0.95, 2), 9)), ellipsoid((0, 0.65, 0), (0.13, 0.13, 9))
    units = np.select([spot, organ, spine, body], [180, 70, 600, -40], -1000) + random.normal(0, 18, shape)
    return units.astype(np.int16), np.select([spot, organ], [2, 1]).astype(np.uint8)


def write_phantoms(folder: Path, count: int, *, first: int = 0, labelled: bool = True) -> None:
    """`images/` with one DICOM series a patient and, if `labelled`, `masks/` and `labels.csv`. Half have a lesion."""
    rows = []
    for number in range(first, first + count):
        name, lesion = f"synthetic-{number:03}", number % 2 == 1
        units, labels = make_phantom(number, lesion)
        write_series(folder / "images" / name, units, name)
        rows.append({"scan": name, "patient_id": name, "finding": "lesion" if lesion else "normal"})
        if labelled:
            (folder / "masks").mkdir(exist_ok=True)
            affine = np.diag([-SPACING[0], -SPACING[1], SPACING[2], 1])
            nib.Nifti1Image(labels, affine).to_filename(folder / "masks" / f"{name}.nii.gz")
    if labelled:
        write_csv(folder / "labels.csv", list(rows[0]), rows)


def write_series(
    folder: Path, units: NDArray[Any], patient: str, spacing: tuple[float, float, float] = SPACING
) -> None:
    folder.mkdir(parents=True)
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.SOPClassUID, file.Modality, file.ImageType = CTImageStorage, "CT", ["DERIVED", "SECONDARY", "AXIAL"]
    file.PatientID, file.PatientName, file.SeriesDescription = patient, "Synthetic^Phantom", "Synthetic phantom"
    file.StudyInstanceUID, file.SeriesInstanceUID, file.FrameOfReferenceUID = (generate_uid() for _ in range(3))
    file.ImageOrientationPatient, file.PixelSpacing = [1, 0, 0, 0, 1, 0], [spacing[1], spacing[0]]
    file.SliceThickness, file.RescaleSlope, file.RescaleIntercept = spacing[2], 1, 0
    for number, plane in enumerate(units.T):
        file.InstanceNumber, file.ImagePositionPatient = number + 1, [0, 0, number * spacing[2]]
        file.set_pixel_data(np.ascontiguousarray(plane), "MONOCHROME2", 16)
        file.save_as(folder / f"{number + 1:03}.dcm", enforce_file_format=True)


def write_studies(folder: Path, count: int, *, first: int = 0, views: int = 3, side: int = 24) -> None:
    """`images/` with 1 to `views` noisy pictures a study, and `labels.csv`. Half the studies have a `spot`.

    It `shows` in just one picture, with a radius of `size` pixels, which sets its `grade`. `marker` is a coin's toss,
    and `either` is yes for a spot or a marker but not for both: neither the pictures nor the table tell it alone.
    """
    rows, (y, x) = [], np.mgrid[:side, :side]
    for number in range(first, first + count):
        random, name = np.random.default_rng(number), f"study-{number:04}"
        spot, marker, pictures = number % 2 == 1, bool(random.random() < 0.5), random.integers(1, views + 1)
        size, witness, age = random.uniform(2.5, 7), random.integers(pictures), random.integers(30, 90)
        study = {"study": name, "patient_id": f"person-{number // 2}", "spot": _ANSWER[spot], "age": age}
        study |= {"marker": "raised" if marker else "normal", "either": _ANSWER[spot != marker]}
        study |= {"size": round(size * spot, 2), "grade": ("none", "mild", "severe")[spot * (1 + (size > 4.75))]}
        study["note"] = f"The blood marker was {'raised' if marker else 'normal'} on admission."
        for view in range(pictures):
            shows, (row, column) = bool(spot and view == witness), random.uniform(7, side - 7, 2)
            grey = 90 + 110 * shows * (size + 0.5 - np.hypot(y - row, x - column)).clip(0, 1)
            file = folder / "images" / f"{name}_{view}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            Pillow.fromarray((grey + random.normal(0, 12, grey.shape)).clip(0, 255).astype(np.uint8)).save(file)
            rows.append({"image": file.name, "shows": _ANSWER[shows], **study})
    write_csv(folder / "labels.csv", list(rows[0]), rows)
