"""Settings from a config, from options and from --set; each wins over the one before."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import NonNegativeFloat, NonNegativeInt

from imaging.clinical.options import ClinicalOptions
from imaging.core.config import parse_yaml, read_config
from imaging.core.errors import InputError, suggestion
from imaging.core.terms import Task
from imaging.data.options import DataOptions
from imaging.planning.plan import Choices, Plan, Seconds
from imaging.workflows.evaluation_options import EvaluationOptions
from imaging.workflows.few_label_options import FewLabelOptions

_SHORT = {
    "time": "schedule.time",
    "steps": "schedule.steps",
    "backbone": "network.backbone",
    "weights": "network.weights",
    "head": "network.head",
}
_RIVALS = {"schedule.time": "schedule.steps", "schedule.steps": "schedule.time"}
_SECTIONS = (*Choices.model_fields, "augment.batch")


class Settings(DataOptions, ClinicalOptions, EvaluationOptions, FewLabelOptions, Choices):
    seed: NonNegativeInt = 0
    device: str = "auto"
    cache: Path | None = None
    cache_gb: NonNegativeFloat = 100
    loggers: tuple[Literal["tensorboard", "mlflow", "wandb"], ...] = ()
    compile: bool | None = None
    checkpoint_every: Seconds | None = None

    def with_plan(self, plan: Plan) -> "Settings":
        return self.model_copy(update={part: getattr(plan, part) for part in Choices.model_fields})

    def resolved(self, plan: Plan) -> str:
        """As YAML, with the plan's choices filled in. `--config` takes it back."""
        values = self.with_plan(plan).model_dump(mode="json")
        return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)


def settle(options: Mapping[str, Any]) -> Settings:
    """From a verb's keyword arguments. `set` is a dict, or `key=value` texts."""
    given = {key: value for key, value in options.items() if value is not None}
    config, changes = given.pop("config", None), given.pop("set", {})
    layers = [(str(config), read_config(Path(config)))] if config else []
    if not isinstance(changes, Mapping):
        changes = dict(map(_assignment, [changes] if isinstance(changes, str) else changes))
    merged: dict[str, Any] = {}
    for origin, layer in [*layers, ("Options", given), ("--set", changes)]:
        flat = flatten(layer, origin)
        if all(flat.get(key) is not None for key in _RIVALS):
            raise InputError(f"{origin}: --time and --steps are two ways to give one budget. Keep one of them.")
        Settings.parse(_nest(flat), origin)
        beaten = {rival for key, rival in _RIVALS.items() if flat.get(key) is not None}
        merged = {key: value for key, value in (merged | flat).items() if key not in beaten}
    if merged.get("task") == Task.ANOMALY:
        merged.setdefault("network.head", "anomaly")
    return Settings.parse(_nest(merged), "Settings")


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set: '{text}' has no value. Write KEY=VALUE, such as schedule.batch=4.")
    return key.strip(), parse_yaml(value, f"--set {key}")


def flatten(values: Mapping[Any, Any], origin: str, prefix: str = "") -> dict[str, Any]:
    """With dotted keys, so that a layer replaces single settings and not whole sections."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        key = _SHORT.get(f"{prefix}{name}", f"{prefix}{name}")
        if key in _SECTIONS and isinstance(value, Mapping | None):
            flat |= flatten(value or {}, origin, f"{key}.")
        elif key in _SECTIONS:
            raise InputError(f"{origin}: {key} is a group of settings. Name one of them, as in {key}.NAME.")
        elif key.rpartition(".")[0] not in _SECTIONS and key not in Settings.model_fields:
            raise InputError(f"{origin}: '{key}' is not a setting. {_nearest(key)}")
        elif value is not None or key not in _RIVALS:
            flat[key] = str(value) if key == "network.weights" else value
    return flat


def _nearest(key: str) -> str:
    """Also finds a setting that was named without its section."""
    parts = Choices().model_dump()
    parts["augment.batch"] = parts["augment"].pop("batch")
    inner = {name: f"{part}.{name}" for part, values in parts.items() for name in values}
    if key in inner:
        return f"Did you mean '{inner[key]}'?"
    return suggestion(key, [*_SHORT, *Settings.model_fields, *inner.values()])


def _nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        place = nested
        for section in sections:
            place = place.setdefault(section, {})
        place[name] = value
    return nested
