"""The model card of a federation, which is made from what the sites have said and from no case."""

from collections.abc import Iterator

from imaging.inference.folder import Record
from imaging.report.card import as_text, heading, markdown_table
from imaging.report.evaluation import plan_table
from imaging.report.measures import Summary, counted, figure, in_words, main_measure, title
from imaging.report.page import printable
from imaging.report.tables import Cell, Table

_SHOWN = {"dice": ("dice", "surface_dice", "lesion_sensitivity"), "auc": ("auc", "sensitivity", "specificity")}
_SPLITS = ("validation", "test")


def federation_card(record: Record, metrics: Summary) -> str:
    return printable("\n\n".join(_blocks(record, metrics))) + "\n"


def site_lines(metrics: Summary) -> Iterator[str]:
    """Each site's main score, for the terminal."""
    for split in filter(metrics.__contains__, _SPLITS):
        measure = main_measure(metrics[split])
        for name, site in metrics[split]["sites"].items():
            score = in_words(measure, site["per_image"]["overall"][measure])
            yield f"Site {name}: {title(measure, site)} {score} on {counted(site['cases'], f'{split} case')}"


def _blocks(record: Record, metrics: Summary) -> Iterator[str]:
    run = metrics["federation"]
    yield from heading(record)
    yield (
        f"It was trained by {run['strategy']}, in {counted(run['rounds'], 'round')} and {run['steps']:,} steps over "
        "all sites. No image left its site. Nothing checked whether sites share patients, nor whether the starting "
        "weights had seen them; if so, the scores are too high."
    )
    if run["untaught"]:
        yield f"**No site that trained had {as_text(', '.join(run['untaught']))}, so the model has not learnt that.**"
    if record.calibration:
        yield (
            "Its probabilities are corrected for how common each class is, and are not otherwise calibrated."
            + " A class is called from its share of the training cases upwards." * bool(record.calibration.thresholds)
        )
    for split in filter(metrics.__contains__, _SPLITS):
        yield f"## On {split} cases"
        yield from markdown_table(_score_table(metrics[split]))
    yield "## Sites"
    keys = ("cases", "patients", "rounds", "missed", "steps")
    rows = [[Cell(name), *(Cell(f"{site[key]:,}") for key in keys)] for name, site in run["sites"].items()]
    head = ["Site", "Training images", "Known patients", "Rounds trained", "Rounds missed", "Steps"]
    yield from markdown_table(Table("", "", head, rows))
    scored = {name for split in _SPLITS for name in metrics.get(split, {}).get("sites", ())}
    if silent := [name for name in run["sites"] if name not in scored]:
        yield as_text(f"No scores came from {', '.join(silent)}: absent at the end, or with too few held-out patients.")
    yield "## Plan"
    yield from markdown_table(plan_table(record))


def _score_table(summary: Summary) -> Table:
    main, rows = main_measure(summary), []
    by_label = any(len(site["per_image"]["classes"]) > (main == "auc") + 1 for site in summary["sites"].values())
    labels = list(next(iter(summary["sites"].values()))["per_image"]["classes"]) if by_label else []
    for name, site in summary["sites"].items():
        found = site["per_image"]
        cells = [Cell(*figure(measure, found["overall"][measure])) for measure in _SHOWN[main]]
        cells += [Cell(*figure(main, found["classes"][label][main])) for label in labels]
        rows.append([Cell(name), Cell(f"{site['cases']:,}"), Cell(f"{site['patients']:,}"), *cells])
    head = [*(title(measure, {}) for measure in _SHOWN[main]), *(f"{title(main, {})}: {label}" for label in labels)]
    note = "Each site scored the model on cases that it held back, image by image, with 95% intervals."
    note += " A label that just one of its patients has is left out."
    if summary[main] is not None:
        note += f" The mean {title(main, {})} of the sites, weighted by their cases, is {summary[main]:.3f}."
    return Table("", note, ["Site", "Images", "Patients", *head], rows)
