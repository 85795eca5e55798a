"""One list of labels for sites that each have some of them, and store them in their own way."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from imaging.data import Labels
from imaging.data.label_map import places_of
from imaging.data.words import NO_FINDING, bare, canonical, natural
from imaging.planning.sides import pairs

_BINARY = {"1", "255"}  # two ways to store the same mask
_ALIKE = 0.85


def places_in(agreed: Labels, own: Labels) -> list[int | None]:
    """Where each of a site's labels is among the agreed ones. They go by name, or if there is none, by value."""
    if _is_unnamed(own):
        value, members = own.members[0][0], agreed.members
        binary = len(members) == 1 and value in _BINARY and not _BINARY.isdisjoint(members[0])
        return [0 if binary else next(iter(places_of(value, members)), None)]
    places = {canonical(name): place for place, name in enumerate(agreed.names)}
    return [places.get(canonical(name)) for name in own.names]


def strangers(agreed: Labels, own: Labels) -> list[str]:
    """The site's labels that have no place among the agreed ones."""
    found = zip(spelt_out(own), places_in(agreed, own), strict=True)
    return [name for name, place in found if place is None and not _is_no_finding(name, agreed)]


def spelt_out(labels: Labels) -> tuple[str, ...]:
    """The names, or the value of a mask's only label."""
    return labels.members[0] if _is_unnamed(labels) else labels.names


def unite(sites: Sequence[Labels], listed: Sequence[str]) -> Labels:
    """The labels of all sites that seem to mean the same things, or just those `listed`. Larger sites come first."""
    support = Counter(canonical(name) for own in sites for name in spelt_out(own))

    def rank(own: Labels) -> tuple[bool, float]:
        return _is_unnamed(own), -sum(support[canonical(name)] for name in spelt_out(own)) / len(own.names)

    ranked = sorted(sites, key=rank)
    first, cells = ranked[0], "list" if any(own.cells == "list" for own in sites) else ranked[0].cells
    agreed = _with_names(first.model_copy(update={"cells": cells}), listed or first.names, ranked)
    for own in () if listed else ranked[1:]:
        if _may_add(agreed, own):
            agreed = _with_names(agreed, [*agreed.names, *strangers(agreed, own)], ranked)
    fitting = [own for own in ranked if not strangers(agreed, own)]
    whole = next((own for own in fitting if len(own.names) == len(agreed.names) and not _is_unnamed(own)), None)
    order = {canonical(name): place for place, name in enumerate(whole.names if whole else ())}
    names = listed or sorted(agreed.names, key=lambda name: (order.get(canonical(name), 0), natural(name)))
    exclusive = all(own.exclusive for own in fitting) and cells != "list"
    return _with_names(agreed.model_copy(update={"exclusive": exclusive}), names, fitting or ranked)


def localised(agreed: Labels, own: Labels) -> Labels:
    """The agreed labels, read from a site's files by that site's own rules."""
    places = places_in(agreed, own)
    update = agreed.model_dump(include={"names", "exclusive", "positive", "values", "cells", "ordered"})
    if own.cells == "columns":
        update["targets"] = tuple(own.targets[places.index(place)] for place in range(len(agreed.names)))
    else:
        members = dict(zip(places, own.members, strict=True))
        update["members"] = tuple(members.get(place, ()) for place in range(len(agreed.names)))
    return own.model_copy(update=update)


def _is_unnamed(labels: Labels) -> bool:
    return labels.names == ("foreground",) and bool(labels.values) and not labels.selective


def _is_no_finding(name: str, agreed: Labels) -> bool:
    """A class at a site whose cases have one finding each, and no label once findings are listed."""
    return agreed.cells == "list" and canonical(name) in {"0", *NO_FINDING}


def _may_add(agreed: Labels, own: Labels) -> bool:
    """Not where the site more likely has other words for the same things."""
    new, places = strangers(agreed, own), places_in(agreed, own)
    lacking = [name for place, name in enumerate(agreed.names) if place not in places]
    apart = len(new) == len(own.names) > 1 and len(agreed.names) > 1
    misspelt = any(_look_alike(ours, theirs) for ours in lacking for theirs in new)
    return not (apart or misspelt or _is_unnamed(own) or own.cells == "columns")


def _look_alike(first: str, second: str) -> bool:
    numbered = re.findall(r"\d+", first) != re.findall(r"\d+", second)
    near = SequenceMatcher(None, bare(first), bare(second)).ratio() >= _ALIKE
    return near and not numbered and not pairs([first, second])


def _with_names(base: Labels, names: Sequence[str], sites: Sequence[Labels]) -> Labels:
    """Each name is stored as at the first site that has it, unless that would make two labels one."""
    names = [name for name in names if not _is_no_finding(name, base)]
    held = {canonical(name): (own, at) for own in reversed(sites) for at, name in enumerate(own.names)}
    sources = [held.get(canonical(name), (base, None)) for name in names]
    if base.cells == "columns":
        targets = [name if at is None else own.targets[at] for name, (own, at) in zip(names, sources, strict=True)]
        return base.model_copy(update={"names": tuple(names), "targets": tuple(targets)})
    members = [(name,) if at is None else own.members[at] for name, (own, at) in zip(names, sources, strict=True)]
    values = [1 if at is None else own.values[at] for own, at in sources] if base.values else []
    stored = [canonical(member) for group in members for member in set(group)]
    if base.exclusive and len(set(stored)) < len(stored):
        members = [(name,) for name in names]
    if base.exclusive and (len(set(values)) < len(values) or len(set(map(type, values))) > 1):
        values = list(range(1, len(names) + 1))
    return base.model_copy(update={"names": tuple(names), "members": tuple(members), "values": tuple(values)})
