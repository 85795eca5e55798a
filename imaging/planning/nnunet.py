"""An nnU-Net v2 plans.json and dataset.json, as a plan and labels.

nnU-Net lists axes in array order after its own transposition, and treats a picture as a volume of one slice.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from imaging.core.terms import Modality, Task
from imaging.data import IGNORE, Labels
from imaging.data.descriptor import Descriptor
from imaging.data.label_map import IGNORED
from imaging.planning.plan import Augment, BatchAugment, Intensity, Network, Plan, Preprocessing

Json = Mapping[str, Any]
_BACKBONES = {"PlainConvUNet": "nnunet", "ResidualEncoderUNet": "nnunet-residual"}
_READERS = ("SimpleITKIO", "NibabelIO", "NaturalImage2DIO", "Tiff3DIO")
_REASONS = (
    "preprocessing.spacing",
    "preprocessing.axes",
    "preprocessing.intensity",
    "network.backbone",
    "network.size",
)


class Unsupported(Exception):
    """Something in nnU-Net's plans that a plan cannot express."""


def nnunet_labels(dataset: Json) -> Labels:
    """Regions become overlapping labels, whose values are those that nnU-Net paints them with."""
    stored = {
        name: [int(v) for v in (one if isinstance(one, list) else [one])] for name, one in dataset["labels"].items()
    }
    rewrites = {str(value): IGNORED for value in stored.pop("ignore", ())}
    named = {name: values for name, values in stored.items() if any(values)}
    exclusive = all(len(values) == 1 for values in named.values())
    if exclusive:
        named = dict(sorted(named.items(), key=lambda item: item[1]))
    values = [values[0] for values in named.values()] if exclusive else list(dataset["regions_class_order"])
    if len(named) >= IGNORE or len(values) != len(named):
        raise Unsupported(f"it has {len(named)} labels and {len(values)} values, and at most {IGNORE - 1} are possible")
    members = tuple(tuple(map(str, group)) for group in named.values())
    return Labels(names=tuple(named), exclusive=exclusive, values=tuple(values), members=members, rewrites=rewrites)


def nnunet_channels(dataset: Json) -> list[str]:
    channels = dataset.get("channel_names") or dataset["modality"]
    return [str(channels[key]) for key in sorted(channels, key=int)]


def nnunet_plan(plans: Json, dataset: Json, name: str, mirrored: Sequence[int], norm: str) -> Plan:
    """For the configuration called `name`. `mirrored` are the network's axes that training flipped."""
    configuration, labels, channels = _configuration(plans, name), nnunet_labels(dataset), nnunet_channels(dataset)
    if configuration.get("previous_stage"):
        raise Unsupported(
            f"{name} is a cascade, which needs the masks of {configuration['previous_stage']} as input. "
            "Give the 3d_fullres, 3d_lowres or 2d model of the same data set"
        )
    flat = len(configuration["patch_size"]) == 2
    dims = 2 if flat and plans["original_median_shape_after_transp"][0] == 1 else 3
    network = _network(configuration, dims) | {
        "norm": norm,
        "painted": not labels.exclusive,
        "mirrored": bool(mirrored),
    }
    flips = sorted("xyz"[len(configuration["patch_size"]) - 1 - axis] for axis in mirrored)
    return Plan(
        task=Task.SEGMENT,
        modality=Descriptor(tuple(channels)).modality or Modality.OTHER,
        dims=2 if dims == 2 else 3,
        channels=len(channels),
        outputs=len(labels.names) + labels.exclusive,
        preprocessing=_preprocessing(plans, configuration, dims, len(channels)),
        network=Network.model_validate(network),
        augment=Augment(batch=BatchAugment.model_validate({"flips": flips})),
        reasons=dict.fromkeys(_REASONS, f"nnU-Net's plan for {name}"),
    )


def _configuration(plans: Json, name: str) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for _ in plans["configurations"]:
        own = plans["configurations"][name]
        merged = own | merged
        if not (name := own.get("inherits_from")):
            break
    return merged


def _preprocessing(plans: Json, configuration: Json, dims: int, channels: int) -> Preprocessing:
    reader, spacing = plans["image_reader_writer"], configuration["spacing"][::-1]
    if reader.removesuffix("WithReorient") not in _READERS:
        raise Unsupported(f"it reads images with its own {reader}")
    if configuration["preprocessor_name"] != "DefaultPreprocessor":
        raise Unsupported(f"it prepares images with its own {configuration['preprocessor_name']}")
    order, apart = _resampling(configuration, "data")
    if order not in (1, 3) or _resampling(configuration, "probabilities") != (1, apart):
        raise Unsupported("it resamples with splines of an unusual order")
    axes = tuple("zyx"[axis] for axis in plans["transpose_forward"][::-1][:dims])
    if "z" in axes and dims == 2:
        raise Unsupported("its pictures are slices along another axis than the last")
    schemes = zip(configuration["normalization_schemes"], configuration["use_mask_for_norm"], strict=True)
    measured = plans["foreground_intensity_properties_per_channel"]
    rules = [_intensity(scheme, masked, measured[str(place)]) for place, (scheme, masked) in enumerate(schemes)]
    return Preprocessing.model_validate(
        {
            "orientation": "RAS" if reader.endswith("WithReorient") else "stored",
            "axes": () if list(axes) == sorted(axes) else axes,
            "crop": "nonzero",
            "spacing": None if reader == "NaturalImage2DIO" else (*spacing, 1)[:dims],
            "keep_slices": len(spacing) < dims,
            "resampling": "cubic" if order == 3 else "linear",
            "thick_slices": "nearest" if apart else "blend",
            "intensity": rules[:channels],
        }
    )


def _resampling(configuration: Json, part: str) -> tuple[int, bool]:
    """The order of the spline, and whether thick slices are kept apart."""
    function, options = configuration[f"resampling_fn_{part}"], configuration[f"resampling_fn_{part}_kwargs"]
    if function == "resample_data_or_seg_to_shape":
        order, apart = options.get("order", 3), options.get("force_separate_z", False)
    elif function == "resample_torch_fornnunet" and options.get("mode", "linear") == "linear":
        order, apart = 1, options.get("force_separate_z")
    else:
        raise Unsupported(f"it resamples with {function}")
    if apart or options.get("order_z", 0):
        raise Unsupported("it resamples across slices in its own way (force_separate_z or order_z)")
    return order, apart is None


def _intensity(scheme: str, masked: bool, measured: Json) -> Intensity:
    match scheme:
        case "CTNormalization":
            low, high = measured["percentile_00_5"], measured["percentile_99_5"]
            real = low < 0 and high - low > 30  # the scheme is also used for PET and other absolute scales
            return Intensity(
                method="hounsfield" if real else "window",
                low=low,
                high=max(high, low + 1e-6),
                mean=measured["mean"],
                std=max(measured["std"], 1e-8),
            )
        case "ZScoreNormalization":
            return Intensity(method="zscore", over="nonzero" if masked else "all")
        case "RescaleTo01Normalization":
            return Intensity(method="minmax")
        case "NoNormalization" | "RGBTo01Normalization":
            return Intensity(method="fixed", std=1 if scheme == "NoNormalization" else 255)
    raise Unsupported(f"it normalises with its own {scheme}")


def _network(configuration: Json, dims: int) -> dict[str, Any]:
    kind, design = _architecture(configuration)
    if kind not in _BACKBONES:
        raise Unsupported(f"its network is a {kind}, and only {' and '.join(_BACKBONES)} are known")
    stages, axes = len(design["strides"]), len(configuration["patch_size"])
    slope = (design.get("nonlin_kwargs") or {}).get("negative_slope", 0.01)
    usual = design.get("nonlin", "LeakyReLU").endswith("LeakyReLU") and slope == 0.01
    if not usual or design.get("nonlin_first") or "GroupNorm" in design.get("norm_op", ""):
        raise Unsupported("its network has another activation or normalisation than nnU-Net's default")

    def each(values: Any, count: int) -> list[Any]:
        return list(values) if isinstance(values, list) else [values] * count

    def sides(values: Any) -> tuple[int, ...]:
        return (*each(values, axes)[::-1], 1)[:dims]

    blocks = each(design.get("n_conv_per_stage") or design["n_blocks_per_stage"], stages)
    blocks[0] += kind == "ResidualEncoderUNet"  # its stem
    return {
        "backbone": _BACKBONES[kind],
        "zoom": (1,) * dims,
        "size": sides(configuration["patch_size"]),
        "features": each(design["features_per_stage"], stages),
        "blocks": blocks,
        "strides": [sides(stride) for stride in design["strides"]],
        "kernels": [sides(kernel) for kernel in each(design["kernel_sizes"], stages)],
        "decoder_blocks": each(design["n_conv_per_stage_decoder"], stages - 1)[::-1],
        "deep_supervision": True,
        "padding": "zero",
    }


def _architecture(configuration: Json) -> tuple[str, Json]:
    """Plans from before nnU-Net 2.3 describe the network in other words."""
    if design := configuration.get("architecture"):
        return design["network_class_name"].rpartition(".")[2], design["arch_kwargs"]
    first, widest = configuration["UNet_base_num_features"], configuration["unet_max_num_features"]
    strides = configuration["pool_op_kernel_sizes"]
    return configuration["UNet_class_name"], {
        "features_per_stage": [min(first * 2**level, widest) for level in range(len(strides))],
        "strides": strides,
        "kernel_sizes": configuration["conv_kernel_sizes"],
        "n_conv_per_stage": configuration["n_conv_per_stage_encoder"],
        "n_conv_per_stage_decoder": configuration["n_conv_per_stage_decoder"],
    }
