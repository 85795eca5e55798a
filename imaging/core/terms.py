"""Choices that several packages share."""

from enum import StrEnum


class Task(StrEnum):
    CLASSIFY = "classify"
    SEGMENT = "segment"
    REGRESS = "regress"
    ANOMALY = "anomaly"


class Modality(StrEnum):
    XRAY = "xray"
    CT = "ct"
    MRI = "mri"
    MAMMOGRAM = "mammogram"
    OTHER = "other"


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


class MaskFormat(StrEnum):
    NIFTI = "nifti"
    PNG = "png"
    DICOM_SEG = "dicom-seg"
    RTSTRUCT = "rtstruct"
