"""What follows training: validation, calibration, the test cases, and the files that tell of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from imaging.core.errors import Failure
from imaging.core.files import remove, write_text
from imaging.core.terms import Split, Task
from imaging.data import Case, Cohort
from imaging.data.folds import Fold
from imaging.data.overlap import Keys
from imaging.evaluation.familiarity import Familiarity
from imaging.evaluation.intervals import Floats
from imaging.evaluation.subgroups import AnyResults
from imaging.evaluation.summary import fold_scores
from imaging.inference.folder import Record, write_model
from imaging.inference.model import Model
from imaging.inference.studies import with_members
from imaging.networks.ensemble import combine
from imaging.planning.hardware import Hardware
from imaging.report.assessment import Assessment
from imaging.report.card import model_card
from imaging.report.evaluation import evaluation_page
from imaging.report.learning import loss_alarms, read_logs
from imaging.workflows.assessment import REPORT, Factors, calibrate, results_of, unseen, write_numbers
from imaging.workflows.joining import Joining
from imaging.workflows.observation import Observer
from imaging.workflows.output import write_failures
from imaging.workflows.settings import Settings
from imaging.workflows.study_assessment import assess_studies


class Validation:
    """Takes networks as they are trained, each with the cases that it has not seen.

    `inherited` are the cases that the starting weights were trained on.
    """

    def __init__(
        self,
        cohort: Cohort,
        folds: Sequence[Fold],
        record: Record,
        hardware: Hardware,
        settings: Settings,
        inherited: Keys,
    ) -> None:
        self.cohort, self.hardware, self.settings = cohort, hardware, settings
        self.record = record.model_copy(update={"group": cohort.group})
        self.networks: list[nn.Module] = []
        self.observer = Observer(cohort, settings.tolerance, one_network=not folds)
        self.fold_of = {case.study: fold.name for fold in folds for case in fold.cohort.part(Split.VALIDATION)}
        self.keys = inherited
        for split in (Split.TRAIN, Split.VALIDATION):
            self.keys += Keys.of(cohort.part(split), cohort.facts, trained=bool(folds) or split is Split.TRAIN)
        held = [case for case in cohort.cases if case.study in self.fold_of] or cohort.part(Split.VALIDATION)
        self.scored, self.facts = self._new(held, inherited)
        self.tested, self.test_facts = self._new(cohort.part(Split.TEST), inherited)
        cohorts = [fold.cohort for fold in folds] or [cohort]
        self.joining = Joining(cohorts, settings, record.plan.schedule.time) if cohort.joint else None

    def add(
        self, networks: Sequence[nn.Module], cases: Sequence[Case], failures: Sequence[Failure], spare: Path
    ) -> None:
        """The weights so far first go to the folder `spare`, so that a fault from here on does not lose them."""
        networks = self.joining.join(networks, self.record, self.hardware) if self.joining else networks
        self.networks += networks
        self.observer.failures += failures
        remove(spare)
        record = with_members(self.record, self.networks)
        write_model(spare, record, combine(self.networks), "Trained, but neither validated nor calibrated.\n")
        wanted = {case.id for case in self.scored}
        model = Model(with_members(self.record, networks), combine(networks), self.hardware)
        self.observer.observe(model, [case for case in cases if case.id in wanted])

    def conclude(
        self, out: Path, factors: Factors, familiarity: Familiarity | None, shifts: Floats
    ) -> tuple[Model, dict[str, Any], tuple[Failure, ...]]:
        """Finish the model and write the rest of the run folder. The model comes last, as the sign of a whole run."""
        observer, specificity, calibration = self.observer, self.settings.specificity, None
        observer.keep_to({failure.case: failure for failure in observer.failures})
        results: AnyResults
        if self.cohort.task is Task.CLASSIFY and self.record.plan.network.head != "anomaly":
            calibration, results = calibrate(observer, shifts, specificity)
        else:
            results = results_of(observer, self.record, specificity)
        fitted = {"calibration": calibration, "familiarity": familiarity}
        record = with_members(self.record, self.networks).model_copy(update=fitted)
        model = Model(record, combine(self.networks), self.hardware, (out / "model").absolute())

        logs, facts = read_logs(out / "logs"), dict(self.facts)
        if self.fold_of:
            folds = fold_scores(results, [self.fold_of[one.case.id] for one in observer.observations])
            facts |= {"folds_by": "site" if self.settings.folds == "site" else "patient", "folds": folds}
        parts = [self._assess("validation", observer, results, record, factors, facts, alarms=loss_alarms(logs))]
        tested, failed = self._test(model, factors)
        parts += tested
        failures = (*self.cohort.failures, *observer.failures, *failed)

        metrics = write_numbers(out, "validation.csv", parts)
        write_text(out / REPORT, evaluation_page(parts, record, self.cohort, failures, logs))
        write_failures(out, failures)
        self.keys.save(out)
        write_model(out / "model", record, model.network, model_card(record, metrics, self.cohort))
        return model, metrics, failures

    def _test(self, model: Model, factors: Factors) -> tuple[list[Assessment], list[Failure]]:
        observer = Observer(self.cohort, self.settings.tolerance)
        observer.observe(model, self.tested)
        if not observer.observations:
            return [], observer.failures
        results = results_of(observer, model.record, self.settings.specificity)
        return [self._assess("test", observer, results, model.record, factors, self.test_facts)], observer.failures

    def _assess(self, name: str, observer: Observer, *rest: Any, **more: Any) -> Assessment:
        baselines = self.joining.baselines(observer.observations) if self.joining else None
        skipped = self.joining.skipped if self.joining else ()
        return assess_studies(name, observer, *rest, baselines=baselines, skipped=skipped, **more)

    def _new(self, cases: Sequence[Case], inherited: Keys) -> tuple[Sequence[Case], dict[str, Any]]:
        """The split keeps a run's own cases apart, so only those of an earlier model are looked for."""
        if not cases or (inherited.complete and not len(inherited.rows)):
            return cases, {}
        new = unseen(self.cohort, cases, inherited, keep=self.settings.seen_cases == "keep")
        return new.cases, {"overlap": new.overlap}
