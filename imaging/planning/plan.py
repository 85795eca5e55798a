"""The plan: every choice about preprocessing, network and schedule, as plain data.

Sides, spacings and strides are given x first, as in `Image`. Arrays that have been preprocessed run the other
way (channel, z, y, x), as PyTorch expects.
"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from imaging.core.errors import suggestion
from imaging.core.schema import Schema
from imaging.core.terms import Modality, Task

# A model file may name only these, so that opening one never runs code of its author's choosing.
PREPROCESSING_TRANSFORMS = (
    "albumentations.CLAHE",
    "albumentations.Equalize",
    "monai.AdjustContrast",
    "monai.GaussianSharpen",
    "monai.GaussianSmooth",
    "monai.HistogramNormalize",
    "monai.MedianSmooth",
    "monai.NormalizeIntensity",
)
SOFT_TISSUE = (-160, 240)  # Hounsfield units
OWN_BACKBONES = ("cnn", "resnet", "unet", "residual-unet")
NNUNET_BACKBONES = ("nnunet", "nnunet-residual")
STAGED_BACKBONES = (*OWN_BACKBONES, *NNUNET_BACKBONES)  # shaped by `features`, `blocks`, `strides` and `kernels`
MONAI_ENCODERS = ("monai/ResNet", "monai/DenseNet")
MONAI_BACKBONES = (*MONAI_ENCODERS, "monai/UNet", "monai/BasicUNet", "monai/DynUNet", "monai/SegResNet")
CUSTOM_BACKBONE = "custom"
NO_WEIGHTS = "none"
PRETRAINED = "pretrained"

_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+\.?\d*)\s*(sec|min|[smhd]|$)\s*"


def is_named(backbone: str) -> bool:
    """Whether a backbone is one of timm's or torchvision's."""
    return backbone not in (*STAGED_BACKBONES, *MONAI_BACKBONES, CUSTOM_BACKBONE)


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if not re.fullmatch(f"({_SPAN})+", text):
        raise ValueError(f"'{value}' is not a length of time. Write it like 90s, 5m or 1h30m.")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, text))


Seconds = Annotated[PositiveFloat, BeforeValidator(_seconds)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Sides = tuple[PositiveInt, ...]
Axis = Literal["x", "y", "z"]
Argument = bool | int | float | str | tuple[int | tuple[int, ...], ...]


class Step(BaseModel):
    """A MONAI or albumentations transform: its `name`, such as `monai.RandGaussianSmooth`, and its arguments."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)
    name: str


class Intensity(Schema):
    """How one channel is brought to about zero mean and unit spread.

    window: clip to `low` and `high`, then standardise with `mean` and `std`. hounsfield: the same, for CT units only.
    display: standardise 8-bit values with `mean` and `std`; deeper images are first stretched to 8 bits.
    range: stretch each image's own 0.5 to 99.5 percentiles. zscore: standardise each image on its own.
    fixed: standardise with `mean` and `std` alone. minmax: stretch each image's lowest and highest value to 0 and 1.
    `soft_tissue` adds the SOFT_TISSUE window, from -2 to 2, to a Hounsfield rule, so that it rivals air and bone.
    `over` says which voxels a z-score's spread is taken from. With `nonzero`, the zeros round the body stay zero.
    """

    method: Literal["hounsfield", "window", "display", "range", "zscore", "fixed", "minmax"]
    low: float = 0
    high: float = 255
    mean: float = 0
    std: PositiveFloat = 1
    soft_tissue: bool = False
    over: Literal["sample", "all", "nonzero"] = "sample"

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g}).")
        return self


class Preprocessing(Schema):
    """The deterministic part, which is cached. Nothing here depends on the budget.

    `axes` names the axes of the oriented image that become x, y and z for all that follows; `-x` is x reversed.
    With `keep_slices`, z keeps each image's own spacing.
    `resampling` other than `area` is by splines, after normalisation, as in nnU-Net.
    """

    window: bool = False
    orientation: Literal["stored", "RAS", "facing"] = "stored"
    axes: tuple[Literal["x", "y", "z", "-x", "-y", "-z"], ...] = ()
    crop: Literal["none", "blank", "breast", "nonzero"] = "none"
    spacing: tuple[PositiveFloat, ...] | None = None
    keep_slices: bool = False
    resampling: Literal["area", "linear", "cubic"] = "area"
    thick_slices: Literal["blend", "nearest"] = "blend"
    size: Sides | None = None
    limit: Sides | None = None
    intensity: tuple[Intensity, ...] = ()
    transforms: tuple[Step, ...] = ()

    @field_validator("axes")
    @classmethod
    def _each_once(cls, axes: tuple[str, ...]) -> tuple[str, ...]:
        if sorted(axis[-1] for axis in axes) != list("xyz"[: len(axes)]):
            raise ValueError("name each axis once, as in [z, x, -y].")
        return axes

    @field_validator("transforms")
    @classmethod
    def _allowed(cls, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        for step in steps:
            if step.name not in PREPROCESSING_TRANSFORMS:
                mend = suggestion(step.name, PREPROCESSING_TRANSFORMS)
                raise ValueError(f"{step.name} cannot be stored in a model; random ones go in augment.sample. {mend}")
        return steps


class Network(Schema):
    """What the network is, and what it is fed: preprocessed images scaled by `zoom`, in pieces of `size`.

    `decoder_blocks` counts the convolutions in each stage of an nnU-Net's decoder, finest first.
    `arguments` are those of a MONAI network's class. A `mirrored` network averages over flips unless told not to.
    `painted` overlapping labels are painted into one map in their order, and read back from it.
    """

    backbone: str = "unet"
    weights: str = NO_WEIGHTS
    zoom: tuple[PositiveFloat, ...] = ()
    size: Sides = ()
    features: Sides = ()
    blocks: Sides = ()
    strides: tuple[Sides, ...] = ()
    kernels: tuple[Sides, ...] = ()
    decoder_blocks: Sides = ()
    arguments: dict[str, Argument] = Field(default_factory=dict)
    wavelet: Literal["none", "haar", "db2"] = "none"
    head: Literal["trained", "logistic", "svm", "knn", "boosting", "anomaly", "reconstruction"] = "trained"
    norm: Literal["batch", "instance"] = "batch"
    pooling: Literal["average", "max", "both"] = "both"
    deep_supervision: bool = False
    overlap: Annotated[float, Field(ge=0, le=0.9)] = 0.5
    padding: Literal["darkest", "zero"] = "darkest"
    painted: bool = False
    mirrored: bool = False


class Schedule(Schema):
    time: Seconds | None = None
    steps: PositiveInt | None = None
    batch: PositiveInt = 2
    accumulate: PositiveInt = 1
    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    encoder_rate: NonNegativeFloat = 1
    layer_decay: Fraction = 1
    weight_decay: NonNegativeFloat = 0.05
    warmup: Fraction = 0.05
    decay: Fraction = 0.6
    frozen: Fraction = 0
    unfreeze: Fraction = 0
    foreground: Fraction = 0
    balance: bool = True
    loss: Literal["cross-entropy", "dice+cross-entropy", "huber"] = "cross-entropy"
    precision: Literal["32-true", "bf16-mixed", "16-mixed"] = "32-true"


class BatchAugment(Schema):
    """Random changes to whole batches on the training device. Each figure is the largest change; 0 is none."""

    flips: tuple[Axis, ...] = ()
    swaps: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] = ()
    warp: Fraction = 0
    rotation: Annotated[float, Field(ge=0, le=180)] = 0
    scale: Annotated[float, Field(ge=0, le=0.9)] = 0
    shift: Fraction = 0
    brightness: NonNegativeFloat = 0
    contrast: Fraction = 0
    gamma: Fraction = 0
    noise: NonNegativeFloat = 0


class Augment(Schema):
    batch: BatchAugment = BatchAugment()
    sample: tuple[Step, ...] = ()


class Choices(Schema):
    """The parts of a plan. As overrides, only the fields that were set count."""

    preprocessing: Preprocessing = Preprocessing()
    network: Network = Network()
    schedule: Schedule = Schedule()
    augment: Augment = Augment()


class Plan(Choices):
    task: Task
    modality: Modality
    dims: Literal[2, 3]
    channels: PositiveInt
    outputs: PositiveInt
    reasons: dict[str, str] = Field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        """The spatial shape of the network's input, in array order."""
        return self.network.size[::-1]

    @property
    def reading(self) -> dict[str, Any]:
        """The options with which prediction reads files.

        A classifier may read them smaller, down to twice its own resolution: any nearer, and the decoder's filter
        would show in place of the area average that training saw.
        """
        rules, at_least = self.preprocessing, None
        if self.task != Task.SEGMENT and rules.size and not rules.spacing and not rules.transforms:
            at_least = round(max(rules.size) * max(1, 2 * max(self.network.zoom)))
        return {"window": rules.window, "at_least": at_least}
