"""From an image to the network's input. Training and prediction both run this code."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imaging.core.errors import InputError
from imaging.io import Image
from imaging.planning.framing import Frame, frame, glance
from imaging.planning.hounsfield import could_be_hounsfield
from imaging.planning.plan import Plan
from imaging.planning.sizes import resampled_shape, target_spacing
from imaging.transforms.intensity import normalise_channels
from imaging.transforms.resample import resize, resize_labels, scaled
from imaging.transforms.splines import resize_by_splines, thick_axes

_SPLINE_ORDERS = {"linear": 1, "cubic": 3}


@dataclass(frozen=True)
class Sample:
    """An image and, in segmentation training, its label planes. Both are channel, (z,) y, x."""

    image: NDArray[np.float32]
    labels: NDArray[np.uint8] | None = None

    def zoomed(self, zoom: tuple[float, ...]) -> "Sample":
        """At the network's resolution."""
        shape = scaled(self.image.shape[1:], zoom[::-1])
        if shape == self.image.shape[1:]:
            return self
        return Sample(resize(self.image, shape), None if self.labels is None else resize_labels(self.labels, shape))


def preprocess(image: Image, plan: Plan, labels: NDArray[np.uint8] | None = None) -> tuple[Sample, Frame]:
    """Turn, crop, resample and normalise. The frame leads back to the image's own grid."""
    check_fit(image, plan)
    rules = plan.preprocessing
    image = _without_padding(image)
    framed = frame(image, rules.orientation, rules.crop, rules.axes)
    spacing = _reverse(framed.spacing(image))
    shape = resampled_shape(rules, framed.whole[::-1], framed.shape[::-1], spacing)[::-1]
    array = resize(framed.view(image.array), shape if rules.resampling == "area" else framed.shape)
    if len(array) != plan.channels:
        array = array.repeat(plan.channels, axis=0)
    normalise_channels(array, rules.intensity, eight_bit=image.array.dtype == np.uint8)
    if rules.resampling != "area":
        thick: tuple[int, ...] = ()
        if spacing and rules.thick_slices == "nearest":
            own, target = spacing[::-1], target_spacing(rules, spacing)[::-1]
            thick, framed = thick_axes(own, target), replace(framed, stepped=thick_axes(target, own))
        array = resize_by_splines(array, shape, _SPLINE_ORDERS[rules.resampling], thick)
    if rules.transforms:
        from imaging.transforms.named import fixed

        array = np.asarray(fixed(rules.transforms, plan.dims)({"image": array})["image"], np.float32)
    return Sample(array, None if labels is None else resize_labels(framed.view(labels), shape)), framed


def check_fit(image: Image, plan: Plan) -> None:
    """Refuse an image of a kind that the plan was not made for."""
    name = image.source or "The image"
    if len(image.shape) != plan.dims:
        raise InputError(
            f"{name}: this is a {len(image.shape)}D image and the model is for {plan.dims}D. Leave it out."
        )
    if image.channels != plan.channels and (image.channels, plan.channels, plan.dims) != (1, 3, 2):
        raise InputError(
            f"{name}: this has {image.channels} channel(s) and the model takes {plan.channels}. "
            "Give images of the kind that it was trained on."
        )
    if image.modality and "other" not in (image.modality, plan.modality) and image.modality != plan.modality:
        raise InputError(
            f"{name}: its modality is {image.modality} and the model is for {plan.modality}. Leave it out."
        )
    for channel, rule in zip(image.array, plan.preprocessing.intensity, strict=False):
        if rule.method == "hounsfield" and not could_be_hounsfield(glance(channel, None), image):
            raise InputError(
                f"{name}: the model expects Hounsfield units, and these values are not. "
                "Give the original DICOM series, or a NIfTI file converted from it without rescaling."
            )


def _without_padding(image: Image) -> Image:
    """Padding takes the lowest real value, so that it is plain background from here on."""
    if image.padding is None:
        return image
    array: NDArray[Any] = image.array.copy(order="K")
    for channel in array:
        channel[channel == image.padding] = glance(channel, image.padding).min()
    return replace(image, array=array, padding=None)


def _reverse(values: tuple[float, ...] | None) -> tuple[float, ...] | None:
    return values and values[::-1]
