"""`imaging federate site`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from flwr.common import NDArrays

from imaging.core.errors import Failure, InputError
from imaging.core.files import digest, write_text
from imaging.core.progress import say, warn
from imaging.core.terms import Split
from imaging.data.discovery import Data
from imaging.data.factors import find_factors
from imaging.data.overlap import KEYS, Keys
from imaging.federation.agreement import Agreement
from imaging.federation.credentials import SiteCredential
from imaging.federation.line import take_part
from imaging.federation.local import LocalTraining, module_at_site, plan_at_site
from imaging.federation.options import Joining
from imaging.federation.scores import SITE_SCORES, SiteScores, shareable
from imaging.federation.summary import count_patients, summarise
from imaging.federation.wire import set_weights
from imaging.inference.folder import write_model
from imaging.inference.model import Model
from imaging.networks.build import build_network
from imaging.networks.device import find_hardware
from imaging.networks.ranks import ALONE
from imaging.report.assessment import Assessment
from imaging.report.evaluation import evaluation_page
from imaging.workflows.assessment import METRICS, REPORT, assess, results_of, write_numbers
from imaging.workflows.federate import FederatedRun, settle_for
from imaging.workflows.observation import Observer
from imaging.workflows.output import FAILURES, check_output, replacing, write_failures
from imaging.workflows.prepare import show_plan, study
from imaging.workflows.run import write_splits
from imaging.workflows.settings import Settings
from imaging.workflows.trial import set_up

_FILES = ("model", "splits.csv", "validation.csv", "sent.json", METRICS, REPORT, KEYS, FAILURES)
_FEW = 5  # patients, or cases where patients are unknown


def join(data: Data, out: Path, file: Path, overwrite: bool, given: dict[str, Any]) -> FederatedRun:
    options = Joining.parse({key: given.pop(key) for key in Joining.model_fields if key in given}, "Options")
    settings, credential = settle_for("site", given), SiteCredential.read(file)
    check_output(out, data, _FILES, overwrite)
    site = Site(credential, data, settings)
    card = take_part(site, credential, options)
    with replacing(out, _FILES, overwrite=overwrite):
        return site.write(out, card)


class Site:
    """One site's cases, and its answers to the coordinator."""

    def __init__(self, credential: SiteCredential, data: Data, settings: Settings) -> None:
        self.name, self.settings = credential.name, settings
        self.found, self.fingerprint = study(data, settings, share=True)
        self.factors = find_factors(self.found, settings.by, settings.site)
        self.summary = summarise(self.found, self.fingerprint, find_hardware(settings.device), credential.token)
        self.agreement: Agreement | None = None
        if (count := self.summary.patients or self.summary.cases) < _FEW:
            warn(f"Site {self.name} trains on just {count} patient(s), so its summary and weights say much about each.")

    def prepare(self, agreement: Agreement) -> None:
        if agreement == self.agreement:
            return
        plan, settings = agreement.record.plan, self.settings
        if plan.augment.sample != settings.augment.sample:
            wanted = json.dumps([step.model_dump() for step in plan.augment.sample])
            raise InputError(
                "augment.sample: a site runs only the transforms that it names itself, and the coordinator's differ. "
                f"If you agree to them, set it to {wanted}."
            )
        show_plan(plan)
        self.agreement, self.cohort = agreement, agreement.for_site(self.found)
        build = partial(module_at_site, agreement)
        ready = set_up(self.cohort, self.fingerprint, settings, build, ALONE, plan_at_site(plan))
        ready.data.fill(ready.hardware)
        seed = int(digest(settings.seed, self.name), 16)
        self.local = LocalTraining(ready.data, ready.module, ready.hardware, agreement, seed)

    def train(self, weights: NDArrays, number: int, steps: int) -> tuple[NDArrays, float]:
        weights, loss = self.local.train(weights, number, steps)
        say(f"Round {number + 1} of {self.local.agreement.rounds}: {steps} steps, loss {loss:.3f}")
        return weights, loss

    def score(self, weights: NDArrays) -> SiteScores:
        record, settings = self.local.agreement.record, self.settings
        network = build_network(record.plan)
        set_weights(network, weights)
        self.model = Model(record, network, self.local.hardware)
        self.parts: list[Assessment] = []
        self.scores: SiteScores = {}
        failures = [*self.cohort.failures, *self.local.data.store.failures.values()]
        for split in (Split.VALIDATION, Split.TEST):
            observer = Observer(self.cohort, settings.tolerance)
            observer.observe(self.model, self.cohort.part(split))
            failures += observer.failures
            if observer.observations:
                results = results_of(observer, record, None)
                self.parts.append(assess(split.value, observer, results, record, self.factors, {"cross_fitted": False}))
                holders = count_patients(self.cohort, [one.case for one in observer.observations])
                if scores := shareable(self.parts[-1].summary, holders):
                    self.scores[split] = scores
        self.failures: tuple[Failure, ...] = tuple(failures)
        return self.scores

    def write(self, out: Path, card: str) -> FederatedRun:
        """A run folder of the site's own, with all that names its cases. The model comes last."""
        cohort, model = self.cohort, self.model
        write_splits(out / "splits.csv", cohort, ())
        sent = {
            "summary": self.summary.model_dump(mode="json"),
            "scores": SITE_SCORES.dump_python(self.scores, mode="json"),
        }
        write_text(out / "sent.json", json.dumps(sent, indent=1))
        metrics = write_numbers(out, "validation.csv", self.parts)
        if self.parts:
            write_text(out / REPORT, evaluation_page(self.parts, model.record, cohort, self.failures))
        write_failures(out, self.failures)
        (Keys.of(cohort.part(Split.TRAIN), cohort.facts, trained=True) + Keys.none(complete=False)).save(out)
        write_model(out / "model", model.record, model.network, card)
        model.folder = (out / "model").absolute()
        return FederatedRun(out, model, metrics, self.failures)
