import numpy as np
import pytest
import torch

import imaging
from imaging.data import gather
from imaging.federation.agreement import pool
from imaging.federation.balance import calibration_from_counts
from imaging.federation.labels import localised
from imaging.federation.local import Proximal
from imaging.federation.rounds import deal
from imaging.federation.scores import shareable
from imaging.federation.summary import summarise
from imaging.planning.fingerprint import take_fingerprint
from imaging.planning.planner import make_plan
from imaging.workflows.settings import settle
from tests.support import DISC, LAPTOP, LARGE_GPU, SQUARE, plan_of

BOTH = {"disc": [DISC], "square": [SQUARE]}


def summary(data, hardware=LAPTOP, **options):
    cohort = gather(data, settle(options), seed=0, cache=None, share=True)
    return summarise(cohort, take_fingerprint(cohort, None), hardware, "secret")


def agree(*sites, **options):
    return pool({f"site-{number}": site for number, site in enumerate(sites)}, settle(options))


def test_the_plan_from_summaries_is_that_of_the_pooled_scans(scans):
    options = {"task": "segment", "steps": 500}
    parts = [summary(scans, LAPTOP, where="finding=normal", **options)]
    parts += [summary(scans, LARGE_GPU, where="finding=lesion", **options)]
    sites = agree(*parts)
    ours, pooled = (
        make_plan(sites.cohort, sites.fingerprint, sites.hardware, settle(options)),
        plan_of(scans, **options),
    )
    assert sites.kind.labels.names == ("1", "2")
    assert (ours.preprocessing.spacing, ours.preprocessing.crop) == ((4, 4, 5), pooled.preprocessing.crop)
    assert ours.preprocessing.intensity[0].method == "hounsfield"
    assert ours.preprocessing.intensity[0].mean == pytest.approx(pooled.preprocessing.intensity[0].mean, abs=3)
    assert (ours.network, ours.schedule) == (pooled.network, pooled.schedule)
    assert "y" not in ours.augment.batch.flips  # the spine is always at the back


def test_a_summary_does_not_grow_with_the_cases(pictures):
    def lengths(value):
        parts = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ()
        return [len(parts) if parts is value else 0, *(length for part in parts for length in lengths(part))]

    found = summary(pictures, task="segment")
    assert found.cases > 30
    assert max(lengths(found.model_dump())) == 5


def test_sites_of_one_class_each_make_a_classifier(pictures):
    yes, no = (summary(pictures, target="disc", where=f"disc={answer}") for answer in ("yes", "no"))
    labels = agree(yes, no).kind.labels
    assert (labels.names, labels.positive) == (("no", "yes"), "yes")
    assert localised(labels, yes.labels).answers({"disc": "yes"}) == [0, 1]
    with pytest.raises(imaging.InputError, match="needs two classes"):
        agree(yes, yes)


def test_a_site_without_several_findings_in_a_case_joins_a_multi_label_model(pictures):
    single = summary(pictures, target="shapes", where="square=no")
    labels = agree(single, summary(pictures, target="shapes")).kind.labels
    assert (labels.names, labels.exclusive) == (("disc", "square"), False)
    own = localised(labels, single.labels)
    assert [own.answers({"shapes": cell}) for cell in ("disc", "No Finding")] == [[1, 0], [0, 0]]


def test_columns_of_findings_go_by_name(pictures):
    first, second = (summary(pictures, target=order) for order in ("disc,square", "square,disc"))
    labels = agree(first, second).kind.labels
    assert localised(labels, second.labels).answers({"disc": "yes", "square": "no"}) == [1, 0]


def test_mask_labels_go_by_name_and_an_unnamed_one_by_value(pictures):
    named = summary(pictures, labels=BOTH)
    swapped = summary(pictures, labels={"square": [DISC], "disc": [SQUARE]})
    squares, blank = summary(pictures, where="disc=no"), summary(pictures, where="kind=empty", labels=BOTH)
    sites = agree(named, swapped, squares, blank)
    labels = sites.kind.labels
    assert (len(sites.sites), labels.names, labels.values) == (4, ("disc", "square"), (DISC, SQUARE))
    assert localised(labels, swapped.labels).places(str(DISC)) == [1]
    assert localised(labels, squares.labels).places(str(SQUARE)) == [1]


@pytest.mark.parametrize(
    ("usual", "odd", "cause"),
    [
        ({"target": "disc"}, {"task": "segment"}, "its task is to segment"),
        ({"target": "disc"}, {"target": "kind"}, "list all labels"),
        ({"target": "disc"}, {"target": "disc,square"}, "a column for each finding"),
        ({"labels": {"tumour": [DISC]}}, {"labels": {"tumor": [DISC]}}, "'tumor', and the others have 'tumour'"),
        ({"where": "square=no"}, {"where": "disc=no"}, "'200', and the others have '100'"),
        ({"modality": "ct"}, {"modality": "mri"}, "--modality other"),
    ],
)
def test_the_site_that_differs_from_most_is_left_out(pictures, usual, odd, cause):
    ours, theirs = summary(pictures, **usual), summary(pictures, **odd)
    sites = agree(theirs, ours, ours)
    assert sorted(sites.sites) == ["site-1", "site-2"]
    assert cause in sites.kind.misfit(theirs)


def test_the_coordinator_can_list_labels_that_look_like_a_mistake(pictures):
    sites = [summary(pictures, labels={name: [DISC]}) for name in ("ureter", "urethra", "ureters")]
    labels = agree(*sites, labels=["ureters", "urethra", "ureter"]).kind.labels
    assert (labels.names, labels.values) == (("ureters", "urethra", "ureter"), (1, 2, 3))


def test_steps_are_shared_by_size_and_add_up():
    rounds = np.array([deal(10, [600, 390, 10], number) for number in range(100)])
    assert (rounds.sum(axis=1) == 10).all()
    assert rounds.sum(axis=0) == pytest.approx([600, 390, 10], abs=2)


def test_the_proximal_term_is_half_mu_times_the_squared_distance():
    network = torch.nn.Linear(3, 1, bias=False)
    loss = Proximal(lambda: torch.tensor(1.0), network, 0.5)
    network.weight.data += 2
    loss().backward()
    assert (loss().item(), *network.weight.grad[0].tolist()) == pytest.approx([4, 1, 1, 1])


def test_a_config_for_both_roles_may_hold_rules_for_the_sites(pictures):
    for rules, names in (
        ({"blank": 0, "GTV_Smith": "ignore"}, ("100", "200")),
        ({"disc": DISC, 200: "ignore"}, ("disc",)),
    ):
        site = summary(pictures, task="segment", labels=rules)
        assert agree(site, site, labels=rules).kind.labels.names == names
        assert "Smith" not in site.model_dump_json()


def test_patient_ids_are_not_sent_as_classes(pictures):
    with pytest.raises(imaging.InputError, match="may be ids"):
        summary(pictures, target="patient_id", where={"patient_id": ["person-1", "person-2", "person-3"]})


def test_unknown_findings_do_not_lower_the_threshold(pictures):
    site = summary(pictures, target="disc,square", labels={"no": "ignore"})
    sites = agree(site, site)
    plan = make_plan(sites.cohort, sites.fingerprint, LAPTOP, settle({"steps": 10}))
    assert min(calibration_from_counts(plan, sites.kind.labels, sites.known, sites.counts).thresholds) > 0.95


def test_no_score_is_one_patients_own():
    rows = {name: {"dice": {"value": dice, "low": 0, "high": 1}} for name, dice in (("liver", 0.9), ("cyst", 0.3))}
    level = {"overall": {"dice": {"value": 0.6, "low": 0, "high": 1}}, "classes": rows}
    assert shareable({"cases": 30, "patients": 1, "per_image": level}, {"liver": 1, "cyst": 1}) is None
    sent = shareable({"cases": 30, "patients": 4, "per_image": level}, {"liver": 4, "cyst": 1}).per_image
    assert (sent.overall["dice"]["value"], sent.classes["cyst"]["dice"]["value"]) == (0.9, None)
