"""What the sites train together, worked out from their summaries, and whose data does not fit it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from imaging.core.errors import InputError, listing
from imaging.core.progress import warn
from imaging.core.schema import Schema
from imaging.core.terms import Modality, Split, Task
from imaging.data import Case, Cohort, DataOptions, Labels, Unit, View
from imaging.data.classes import choose_positive
from imaging.data.label_map import IGNORED
from imaging.data.numbers import in_order
from imaging.data.words import canonical
from imaging.federation.labels import localised, places_in, spelt_out, strangers, unite
from imaging.federation.summary import Summary, stand_in
from imaging.inference.folder import Record
from imaging.planning.fingerprint import Fingerprint
from imaging.planning.hardware import Hardware


class Kind(Schema):
    """What all sites' data must have in common. What is unknown goes with anything."""

    task: Task
    dims: int
    channels: int
    channel_names: tuple[str, ...]
    modality: Modality | None
    labels: Labels

    @classmethod
    def of(cls, site: Summary) -> "Kind":
        shared = {name: getattr(site, name) for name in ("task", "dims", "channel_names", "modality", "labels")}
        return cls(**shared, channels=site.usual_channels)

    def misfit(self, site: Summary) -> str | None:
        """Why a site cannot take part, if it cannot."""
        return next(chain(self.differences(site), self._label_differences(site.labels)), None)

    def differences(self, site: Summary) -> Iterator[str]:
        """In all but the labels' names."""
        if site.task != self.task:
            yield f"its task is to {site.task}, and the others' to {self.task}. Choose with --task or --target."
        if site.dims != self.dims:
            yield f"its images are {site.dims}D, and the others' {self.dims}D. Export them alike."
        if site.usual_channels != self.channels:
            yield f"its images have {site.usual_channels} channel(s), the others' {self.channels}. Export them alike."
        ours, theirs = (list(map(canonical, one.channel_names)) for one in (self, site))
        if ours and theirs and ours != theirs:
            yield f"its channels are {listing(theirs)}, and the others' {listing(ours)}. Name the files alike."
        if site.modality and self.modality not in (None, Modality.OTHER, site.modality):
            yield (
                f"its modality is {site.modality}, and the others' {self.modality}. "
                "To mix them, start the coordinator with --modality other."
            )
        if (site.labels.cells == "columns") != (self.labels.cells == "columns"):
            yield "some sites have one target column, and others a column for each finding. Use --target alike."

    def _label_differences(self, own: Labels) -> Iterator[str]:
        new, ours = strangers(self.labels, own), listing(map(repr, spelt_out(self.labels)))
        if own.cells == "columns":
            if new or len(own.names) != len(self.labels.names):
                yield f"its findings are {listing(map(repr, own.names))}, and the others' {ours}. Use --target alike."
        elif new:
            yield (
                f"it has the label(s) {listing(map(repr, new))}, and the others have {ours}. If they mean the same, "
                "give them one name at each site, with --set 'labels={NAME: [STORED], ...}'. "
                "If not, list all labels at the coordinator, with --set 'labels=[NAME, ...]'."
            )


class Agreement(Schema):
    """Fixed before the first round. Of all training cases for which each label is `known`, `counts` have it.

    `pull` is the weight of FedProx's proximal term, and 0 for FedAvg.
    """

    kind: Kind
    record: Record
    known: tuple[NonNegativeInt, ...]
    counts: tuple[NonNegativeInt, ...]
    rounds: PositiveInt
    pull: NonNegativeFloat

    @property
    def strategy(self) -> str:
        return "FedProx" if self.pull else "FedAvg"

    def for_site(self, cohort: Cohort) -> Cohort:
        return replace(cohort, labels=localised(self.record.labels, cohort.labels))


@dataclass(frozen=True)
class Pool:
    """The sites that fit together, as the planner would see their data in one place."""

    kind: Kind
    sites: dict[str, Summary]
    known: tuple[int, ...]
    counts: tuple[int, ...]
    cohort: Cohort
    fingerprint: Fingerprint
    hardware: Hardware


def pool(offers: Mapping[str, Summary], options: DataOptions) -> Pool:
    """The kind of data that most sites have wins, and among equals that of the larger site."""
    ranked = dict(sorted(offers.items(), key=lambda item: (-item[1].cases, item[0])))
    kind = _commonest(list(ranked.values()), options)
    sites = {name: site for name, site in ranked.items() if not kind.misfit(site)}
    if len(sites) < 2:
        causes = (f"Site {name}: {kind.misfit(site)}" for name, site in ranked.items() if name not in sites)
        raise InputError("\n".join(["A federation needs two sites whose data fit together.", *causes]))
    holders = {name: by_label(kind.labels, site, site.counts) for name, site in sites.items()}
    sizes = {name: sum(own.get(name, 0) for own in holders.values()) for name in kind.labels.names}
    labels = _finished(kind, sizes, options)
    for site, own in holders.items():
        if lacking := [name for name in labels.names if not own.get(name)]:
            warn(f"No training case at site {site} has {listing(map(repr, lacking))}.")

    summaries = list(sites.values())
    known = [(by_label(labels, site, site.known), site) for site in summaries]
    trained = Case("", None, (View(()),), split=Split.TRAIN)
    cases = (trained,) * sum(site.cases for site in summaries)
    cases += (replace(trained, split=Split.VALIDATION),) * sum(site.held for site in summaries)
    unit: Unit = "series" if kind.dims == 3 else "file"
    return Pool(
        kind=kind.model_copy(update={"labels": labels}),
        sites=sites,
        known=tuple(sum(one.get(name, site.cases) for one, site in known) for name in labels.names),
        counts=tuple(sizes[name] for name in labels.names),
        cohort=Cohort(Path(), kind.task, cases, labels, kind.modality, kind.channel_names, unit, "", ""),
        fingerprint=stand_in(summaries, [places_in(labels, site.labels) for site in summaries], len(labels.names)),
        hardware=_weakest([site.hardware for site in summaries]),
    )


def _commonest(sites: Sequence[Summary], options: DataOptions) -> Kind:
    asked = {name: value for name in ("task", "modality") if (value := getattr(options, name))}
    if all(site.task != asked.get("task", site.task) for site in sites):
        raise InputError(f"--task: no site has data to {options.task}. Give the option at the sites too.")
    kinds = [Kind.of(site).model_copy(update=asked) for site in sites]
    for name in ("modality", "channel_names"):  # a site that does not know stands for what most others say
        known = [value for kind in kinds if (value := getattr(kind, name))]
        usual = {name: max(known, key=known.count)} if known else {}
        kinds = [kind if getattr(kind, name) else kind.model_copy(update=usual) for kind in kinds]
    groups = [[site.labels for site in sites if not any(kind.differences(site))] for kind in kinds]
    kind, alike = max(zip(kinds, groups, strict=True), key=lambda pair: len(pair[1]))
    return kind.model_copy(update={"labels": unite(alike, _listed(options, alike))}) if alike else kind


def by_label(agreed: Labels, site: Summary, numbers: Sequence[int]) -> dict[str, int]:
    """A site's numbers for its own labels, under their agreed names."""
    found = zip(places_in(agreed, site.labels), numbers, strict=True)
    return {agreed.names[place]: count for place, count in found if place is not None}


def _listed(options: DataOptions, sites: Sequence[Labels]) -> list[str]:
    """The labels that the coordinator's map defines. Its other rules are for the sites."""
    names = {canonical(name) for own in sites if own.selective for name in own.names}
    defined = (key for key, entry in options.labels.items() if isinstance(entry, tuple) or canonical(key) in names)
    return [key for key in defined if key != IGNORED]


def _finished(kind: Kind, sizes: dict[str, int], options: DataOptions) -> Labels:
    """With the positive class and the order of grades, which only all sites together can tell."""
    labels, lost = kind.labels, [name for name, size in sizes.items() if not size]
    one_of = kind.task is Task.CLASSIFY and labels.exclusive
    if lost and (one_of or len(lost) == len(sizes)):
        raise InputError(f"No site has a training case of {listing(map(repr, lost))}. Add some, or leave it out.")
    if not one_of:
        return labels
    if len(sizes) < 2:
        raise InputError(f"Every case at every site is '{labels.names[0]}', and a classifier needs two classes.")
    grades = in_order(labels.names, options.grades)
    members = dict(zip(labels.names, labels.members, strict=True))
    return labels.model_copy(
        update={
            "names": grades or labels.names,
            "members": tuple(members[name] for name in grades or labels.names),
            "ordered": bool(grades),
            "positive": choose_positive(sizes, options.positive, "class"),
        }
    )


def _weakest(devices: Sequence[Hardware]) -> Hardware:
    slowest = min(devices, key=lambda device: device.rate)
    precision = slowest.precision if len({device.precision for device in devices}) == 1 else "32-true"
    return replace(slowest, memory=min(device.memory for device in devices), precision=precision)
