"""`imaging federate`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from imaging.core.errors import Failure, InputError, listing, suggestion
from imaging.core.files import safe_name
from imaging.core.progress import warn
from imaging.core.terms import Task
from imaging.data.discovery import Data
from imaging.data.options import DataOptions
from imaging.federation.options import site_names
from imaging.planning.plan import CUSTOM_BACKBONE, Choices
from imaging.workflows.output import check_output, replacing
from imaging.workflows.settings import Settings, settle

if TYPE_CHECKING:
    from imaging.inference.model import Model

_COORDINATOR_FILE, _SITE_FILES = "coordinator.key", "sites"
_SHARED = {"task", "modality", "labels", "augment", "seed", "device", "cache", "cache_gb"}
_COORDINATORS = {*Choices.model_fields, "positive", "grades"} - _SHARED
_SITES = {*DataOptions.model_fields, "by", "tolerance"} - {"group", "features", "text"} - _SHARED - _COORDINATORS


@dataclass(frozen=True)
class Credentials:
    """The files of a new federation: one for the coordinator, and one for each site by its name."""

    coordinator: Path
    sites: dict[str, Path]


@dataclass(frozen=True)
class FederatedRun:
    """`metrics` is what metrics.json holds. A site's `failures` are cases, and the coordinator's are sites."""

    out: Path
    model: "Model"
    metrics: dict[str, Any]
    failures: tuple[Failure, ...]


@overload
def federate(
    role: Literal["keys"], *, out: str | Path, sites: str | Sequence[str], overwrite: bool = False
) -> Credentials: ...
@overload
def federate(
    role: Literal["coordinator"], *, out: str | Path, credential: str | Path, **options: Any
) -> FederatedRun: ...
@overload
def federate(
    role: Literal["site"], data: Data, *, out: str | Path, credential: str | Path, **options: Any
) -> FederatedRun: ...


def federate(role: str, data: "Data | None" = None, *, out: str | Path, **options: Any) -> Credentials | FederatedRun:
    """Make the `keys` of a federation, be its `coordinator`, or take part as a `site` with `data`.

    `options` are those of the command line, such as `credential="keys/coordinator.key"` or `strategy="fedprox"`.
    """
    roles = ("keys", "coordinator", "site")
    if role not in roles:
        raise InputError(f"federate: '{role}' is not a role. {suggestion(role, roles)}")
    if (data is None) == (role == "site"):
        raise InputError("federate: a site needs its data, and no other role takes any.")
    if not find_spec("flwr"):
        raise InputError("Federated training needs Flower. In a clone of imaging, run `pip install '.[federate]'`.")
    given = {name: value for name, value in options.items() if value is not None}
    if role == "keys":
        return _make_keys(Path(out), **given)
    if "credential" not in given:
        raise InputError(f"--credential: name this {role}'s file from `imaging federate keys`.")
    credential, overwrite = Path(given.pop("credential")), given.pop("overwrite", False)
    if data is None:
        from imaging.workflows.federate_coordinator import coordinate

        return coordinate(Path(out), credential, overwrite, given)
    from imaging.workflows.federate_site import join

    return join(data, Path(out), credential, overwrite, given)


def settle_for(role: Literal["coordinator", "site"], options: Mapping[str, Any]) -> Settings:
    """One config can serve all: what is the other role's to choose is passed over."""
    settings, usual = settle(options), Settings()
    changed = {name for name in Settings.model_fields if getattr(settings, name) != getattr(usual, name)}
    lacking = sorted(changed - _SHARED - _COORDINATORS - _SITES)
    lacking += [f"--task {settings.task}"] * (settings.task not in (None, Task.CLASSIFY, Task.SEGMENT))
    lacking += ["a custom backbone"] * (settings.network.backbone == CUSTOM_BACKBONE)
    lacking += ["network.head"] * (settings.network.head != usual.network.head)
    if lacking:
        raise InputError(f"Federated training does not offer {listing(lacking)}. Leave that out.")
    if role == "coordinator" and settings.schedule.time:
        raise InputError("--time: sites differ in speed, so a federation's budget is in steps. Give --steps.")
    others, chooser = (_SITES, "each site") if role == "coordinator" else (_COORDINATORS, "the coordinator")
    if passed := sorted(changed & others):
        warn(f"Not used here, since {chooser} chooses that: {listing(passed)}.")
    return settings.model_copy(update={name: getattr(usual, name) for name in others})


def _make_keys(out: Path, sites: str | Sequence[str] = (), overwrite: bool = False) -> Credentials:
    from imaging.federation.credentials import issue

    names, files = site_names(sites), (_COORDINATOR_FILE, _SITE_FILES)
    check_output(out, None, files, overwrite)
    made = Credentials(out / _COORDINATOR_FILE, {name: out / _SITE_FILES / f"{safe_name(name)}.key" for name in names})
    coordinator, members = issue(names)
    with replacing(out, files, overwrite=overwrite):
        for member in members:
            member.write(made.sites[member.name])
        coordinator.write(made.coordinator)
    return made
