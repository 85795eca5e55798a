"""Start a network from weights that were trained elsewhere."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os.path import commonprefix

from torch import Tensor, nn

from imaging.core.errors import InputError, listing
from imaging.networks.keys import aligned
from imaging.networks.refitting import Inputs, refit_inputs, refit_kernel, refit_positions
from imaging.networks.unet import UNet

_LEAST_MATCH = 0.8  # of the encoder's weights; a classifier's can have a last layer that a U-Net's lacks
_COUNTER = "num_batches_tracked"


@dataclass(frozen=True)
class Transfer:
    """The names of a network's tensors, by what happened to them. `unused` are the source's own."""

    loaded: list[str] = field(default_factory=list)
    adapted: dict[str, str] = field(default_factory=dict)
    new: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"{len(self.loaded)} tensors loaded, {len(self.adapted)} adapted, {len(self.new)} new."]
        everything = [*self.loaded, *self.adapted, *self.new]
        lines.append(f"  loaded   {_parts(self.loaded, everything)}")
        for change in dict.fromkeys(self.adapted.values()):
            keys = [key for key, done in self.adapted.items() if done == change]
            lines.append(f"  adapted  {_parts(keys, everything)}: {change}")
        lines += [f"  new      {_parts(self.new, everything)}"] * bool(self.new)
        lines += [f"  unused   {listing(_layers(self.unused), 3)}"] * bool(self.unused)
        return "\n".join(lines)


def transfer(
    state: Mapping[str, Tensor],
    network: nn.Module,
    origin: str,
    inputs: Inputs,
    outputs: Mapping[str, tuple[int, int]] | None,
) -> Transfer:
    """Copy what fits.

    `outputs` gives our place and theirs for each output that has the same name. Where theirs have no names it is
    None, and only a U-Net's head of the same size is kept.
    """
    ours = {key: value for key, value in network.state_dict().items() if _COUNTER not in key}
    encoder = [key for key in ours if key.startswith("encoder.")]
    names = _within(list(ours), state, "") | _within(encoder, state, "encoder.")
    first, done = _first_layers(network), Transfer()
    head = [key for key in ours if key.startswith("head.") and encoder]
    whole_head = all(key in names and state[names[key]].shape == ours[key].shape for key in head)
    for key, tensor in ours.items():
        theirs, change = state.get(names.get(key, "")), ""
        if theirs is not None and key in head and outputs is None:
            theirs = theirs if whole_head and isinstance(network, UNet) else None
        elif theirs is not None and key in head:
            theirs, change = _kept_rows(theirs, tensor, outputs or {}, network)
        elif theirs is not None:
            theirs, change = _refit(theirs, tensor, key, network, inputs if key in first else None)
        if theirs is None or theirs.shape != tensor.shape:
            done.new.append(key)
            continue
        if theirs.is_floating_point() and not theirs.isfinite().all():
            raise InputError(f"{origin}: {names[key]} holds values that are not finite. Take an earlier checkpoint.")
        tensor.copy_(theirs)
        if change:
            done.adapted[key] = change
        else:
            done.loaded.append(key)

    sizes = {key: ours[key].numel() for key in encoder or ours}
    share = 1 - sum(sizes.get(key, 0) for key in done.new) / sum(sizes.values())
    if share < _LEAST_MATCH:
        missing = listing(_layers(key for key in done.new if key in sizes), 3)
        raise InputError(
            f"{origin}: these weights fill only {share:.0%} of the encoder; they have nothing for {missing}. "
            "Leave --backbone out, or name with it the network that they were trained with."
        )
    used = {names[key] for key in (*done.loaded, *done.adapted)}
    done.unused.extend(key for key in state if key not in used and _COUNTER not in key)
    return done


def _within(keys: list[str], state: Mapping[str, Tensor], prefix: str) -> dict[str, str]:
    """Their name for each of these, whether or not they have the prefix that all of these share."""
    prefix = prefix or commonprefix(keys)[: commonprefix(keys).rfind(".") + 1]  # noqa: RUF071
    found = aligned((key.removeprefix(prefix) for key in keys), state)
    return {prefix + key: theirs for key, theirs in found.items()}


def _first_layers(network: nn.Module) -> list[str]:
    """The weights that see the image: the first convolution, and any shortcut round it."""
    weights = [(key, tensor) for key, tensor in network.named_parameters() if tensor.ndim > 3]
    if not weights:
        return []
    (first, tensor), *others = weights
    width, channels = tensor.shape[:2]
    stage = [(key, other) for key, other in others if key.replace(".inner", "").startswith("encoder.stages.0.")]
    beside = "stages.0." in first and width != channels
    return [first, *(key for key, other in stage if beside and other.shape[1] == channels)]


def _refit(theirs: Tensor, ours: Tensor, key: str, network: nn.Module, inputs: Inputs | None) -> tuple[Tensor, str]:
    layer, mixed = network.get_submodule(key.rpartition(".")[0]), ""
    if key.endswith("pos_embed"):
        return refit_positions(theirs, ours.shape, layer)
    if inputs and theirs.ndim > 3:
        theirs, mixed = refit_inputs(theirs, ours.shape[1], inputs)
    theirs, resized = refit_kernel(theirs, ours.shape, layer)
    return theirs, " and ".join(filter(None, (mixed, resized)))


def _kept_rows(
    theirs: Tensor, ours: Tensor, outputs: Mapping[str, tuple[int, int]], network: nn.Module
) -> tuple[Tensor | None, str]:
    """A tensor of the head, with their rows for the outputs that we share."""
    here, there = ([pair[side] for pair in outputs.values()] for side in (0, 1))
    if theirs.shape == ours.shape and here == there == list(range(_count_outputs(network))):
        return theirs, ""
    mixes_outputs = any(getattr(layer, "transposed", False) for layer in network.get_submodule("head").modules())
    if not outputs or mixes_outputs or not ours.ndim or theirs[0].numel() != ours[0].numel():
        return None, ""
    rows = ours.clone()
    rows[here] = theirs[there].reshape(-1, *ours.shape[1:]).to(ours.dtype)
    return rows, f"kept for {listing(outputs)}"


def _count_outputs(network: nn.Module) -> int:
    return len(list(network.get_submodule("head").parameters())[-1])


def _parts(keys: list[str], everything: list[str]) -> str:
    """Whole parts by their names, and the rest by their layers."""
    some, totals = (Counter(key.split(".")[0] for key in group) for group in (keys, everything))
    words = []
    for part, count in some.items():
        layers = _layers(key for key in keys if key.split(".")[0] == part)
        few = listing(layers, 2) if len(layers) < 3 else f"{count} of the {part}'s {totals[part]} tensors"
        words.append(f"the {part}" if count == totals[part] else few)
    return listing(words)


def _layers(keys: Iterable[str]) -> list[str]:
    names = (key.replace(".inner", "") for key in keys)
    return list(dict.fromkeys(name.rpartition(".")[0] if name.endswith(_LEAVES) else name for name in names))


_LEAVES = ".weight", ".bias", ".running_mean", ".running_var"
