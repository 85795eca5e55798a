"""`imaging demo`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imaging.core.errors import Failure
from imaging.core.progress import say
from imaging.data.phantoms import write_phantoms
from imaging.workflows.output import check_output, replacing
from imaging.workflows.predict import Predictions, predict
from imaging.workflows.run import Run
from imaging.workflows.settings import settle
from imaging.workflows.train import train

_FILES = ("synthetic-scans", "synthetic-new-scans", "classifier", "segmenter", "classified", "segmented")


@dataclass(frozen=True)
class Demo:
    out: Path
    classifier: Run
    segmenter: Run
    classified: Predictions
    segmented: Predictions

    @property
    def failures(self) -> tuple[Failure, ...]:
        parts = self.classifier, self.segmenter, self.classified, self.segmented
        return tuple(failure for part in parts for failure in part.failures)


def demo(out: str | Path = "imaging-demo", *, overwrite: bool = False, **options: Any) -> Demo:
    """Generate synthetic CT series, train a classifier and a 3D segmenter on them, and predict on new ones."""
    out = Path(out)
    settle(options)
    check_output(out, None, _FILES, overwrite)
    scans, new = out / _FILES[0], out / _FILES[1]
    with replacing(out, _FILES):
        say(f"Writing synthetic CT scans, which show no person, to {scans}.")
        write_phantoms(scans, 60)
        write_phantoms(new, 6, first=60, labelled=False)
        say("\n1 of 2. A classifier: does the scan show a lesion?")
        classifier = train(scans, out / "classifier", target="finding", positive="lesion", time="20s", **options)
        classified = predict(classifier.model, new / "images", out / "classified", **options)
        say("\n2 of 2. A segmenter: where are the organ and the lesion?")
        segmenter = train(scans, out / "segmenter", labels={"organ": [1], "lesion": [2]}, time="30s", **options)
        segmented = predict(segmenter.model, new / "images", out / "segmented", **options)
    return Demo(out, classifier, segmenter, classified, segmented)
