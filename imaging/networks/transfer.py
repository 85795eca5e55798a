"""Start a network from weights that were trained elsewhere."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os.path import commonprefix

from torch import Tensor, nn

from imaging.core.errors import InputError, listing
from imaging.networks.keys import aligned
from imaging.networks.refitting import Inputs, refit_inputs, refit_kernel, refit_positions
from imaging.networks.unet import UNet

_LEAST_MATCH = 0.8  # of the encoder's weights
_MEND = "Leave --backbone out, or name with it the network that they were trained with."
_LEAVES = ".weight", ".bias", ".running_mean", ".running_var"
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
    outputs: Mapping[str, int | None] | None,
    cut_short: bool = False,
) -> Transfer:
    """Copy what fits.

    `outputs` gives, for each of ours, the place of theirs that has the same name. Where theirs have no names it is
    None, and only a U-Net's head of the same size is kept.
    An encoder that is `cut_short`, as a U-Net's is, may lack our last layers.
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
            theirs, change = _refit(theirs, tensor, key, network, inputs, key in first)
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

    used = {names[key] for key in (*done.loaded, *done.adapted)}
    done.unused.extend(key for key in state if key not in used and _COUNTER not in key)
    needed = list(encoder or ours)
    while cut_short and len(needed) > 1 and needed[-1] in done.new:
        needed.pop()
    _check_filled({key: ours[key].numel() for key in needed}, done.new, first, origin)
    if encoder and not isinstance(network, UNet):
        _check_used(state, [names[key] for key in encoder if names.get(key) in used], done.unused, origin)
    return done


def _check_filled(sizes: Mapping[str, int], new: list[str], first: list[str], origin: str) -> None:
    """A random first layer or position embedding would spoil all that follows it, however small it is."""
    missing = [key for key in new if key in sizes]
    share = 1 - sum(sizes[key] for key in missing) / sum(sizes.values())
    if share < _LEAST_MATCH or any(key in first[:1] or key.endswith("pos_embed") for key in missing):
        raise InputError(
            f"{origin}: these weights fill only {min(share, 0.99):.0%} of the encoder; they have nothing for "
            f"{listing(_layers(missing), 3)}. {_MEND}"
        )


def _check_used(state: Mapping[str, Tensor], used: list[str], unused: list[str], origin: str) -> None:
    """A deeper network of the same family has every tensor that a shallower one needs."""
    kinds = {re.sub(r"\d", "", key) for key in used}
    dropped = [key for key in unused if re.sub(r"\d", "", key) in kinds]
    taken, left = (sum(state[key].numel() for key in keys) for keys in (used, dropped))
    if taken < _LEAST_MATCH * (taken + left):
        raise InputError(
            f"{origin}: these weights are for a deeper network; there is no place for {listing(_layers(dropped), 3)}. "
            f"{_MEND}"
        )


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


def _refit(
    theirs: Tensor, ours: Tensor, key: str, network: nn.Module, inputs: Inputs, first: bool
) -> tuple[Tensor, str]:
    layer, mixed = network.get_submodule(key.rpartition(".")[0]), ""
    if key.endswith("pos_embed"):
        return refit_positions(theirs, ours.shape, layer, inputs)
    if first and theirs.ndim > 3:
        theirs, mixed = refit_inputs(theirs, ours.shape[1], inputs)
    theirs, resized = refit_kernel(theirs, ours.shape, layer)
    return theirs, " and ".join(filter(None, (mixed, resized)))


def _kept_rows(
    theirs: Tensor, ours: Tensor, outputs: Mapping[str, int | None], network: nn.Module
) -> tuple[Tensor | None, str]:
    """A tensor of the head, with their rows for the outputs that we share."""
    if theirs.shape == ours.shape and list(outputs.values()) == list(range(len(outputs))):
        return theirs, ""
    shared = {here: there for here, there in enumerate(outputs.values()) if there is not None}
    mixes_outputs = any(getattr(layer, "transposed", False) for layer in network.get_submodule("head").modules())
    if not shared or mixes_outputs or theirs[0].numel() != ours[0].numel():
        return None, ""
    rows = ours.clone()
    rows[list(shared)] = theirs[list(shared.values())].reshape(-1, *ours.shape[1:]).to(ours.dtype)
    kept, new = ([name for name, there in outputs.items() if (there is None) == lacking] for lacking in (False, True))
    return rows, f"kept for {listing(kept)}" + f"; new for {listing(new)}" * bool(new)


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
