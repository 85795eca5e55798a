"""Cross-validated scores on the public tables, and the time for a large one.

python benchmarks/clinical.py scores ../shared/data [--only kidney,heart] [--seed 0]
python benchmarks/clinical.py speed [--rows 100000]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import IMAGING, machine, measure

TEXT = "text-symptom2disease/Symptom2Disease.csv", {"target": "label", "text": "text"}
SETS = {
    "kidney": ("table-kidney-disease/chronic_kidney_disease_full.arff", {"target": "class", "features": "all"}),
    "heart": (
        "table-heart-cleveland/processed.cleveland.data",
        {"target": "14", "features": "all", "labels": {"disease": [1, 2, 3, 4], "healthy": [0]}},
    ),
    "mass": ("table-mammographic-mass/mammographic_masses.data", {"target": "6", "features": "2,3,4,5"}),
    "dengue": (
        "table-dengue-vietnam/dengue.xls",
        {"target": "Lab_Confirmed_Dengue", "positive": "1", "features": "all"},
    ),
    "symptoms": TEXT,
    "symptoms-minilm": (TEXT[0], TEXT[1] | {"text_encoder": "sentence-transformers/all-MiniLM-L6-v2"}),
}


def scores(data: Path, names: list[str], seed: int, scratch: Path) -> None:
    import imaging

    for name in names:
        file, options = SETS[name]
        started = time.process_time()
        run = imaging.train(data / file, scratch / name, folds=5, seed=seed, overwrite=True, **options)
        summary = run.metrics["validation"]
        print(f"\n{name}: {summary['cases']} rows, {time.process_time() - started:.0f} s of CPU; {summary['model']}")
        for one in summary["comparison"]:
            found = [(measure, one["measures"][measure]) for measure in ("auc", "accuracy")]
            print(
                f"  {one['model']:32}", *(f"{m} {e['value']:.4f} ({e['low']:.3f} to {e['high']:.3f})" for m, e in found)
            )
        if "features" in options:
            for model, auc in untuned(data / file, options, run).items():
                print(f"  {model + ', outside imaging':32} auc {auc:.4f}")


def untuned(file: Path, options: dict, run) -> dict[str, float]:
    """scikit-learn at its defaults, with its own imputing and scaling, on the run's columns and folds."""
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from imaging.data import DataOptions

    table = pd.DataFrame(list(run.model.read(file, DataOptions()).rows))[list(run.plan.encoding.columns)]
    numbers = table.apply(pd.to_numeric, errors="coerce")
    numeric = numbers.notna().any()
    few = table.loc[:, ~numeric | (table.nunique() <= 6)]
    matrix = np.c_[numbers.loc[:, numeric], pd.get_dummies(few).astype(float)]
    splits, scored = (pd.read_csv(run.out / name, dtype=str) for name in ("splits.csv", "validation.csv"))
    truth = scored.set_index("case").truth[splits.case] == run.model.labels.positive
    models = {
        "Logistic": LogisticRegression(max_iter=1000),
        "Forest": RandomForestClassifier(random_state=0),
        "Boosting": HistGradientBoostingClassifier(random_state=0),
    }
    folds, found = PredefinedSplit(splits.fold.astype(int)), {}
    for name, model in models.items():
        steps = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), model)
        found[name] = roc_auc_score(
            truth, cross_val_predict(steps, matrix, truth, cv=folds, method="predict_proba")[:, 1]
        )
    return found


def speed(rows: int, scratch: Path) -> None:
    """20 numbers and 5 columns of categories, with a twentieth of the cells empty."""
    random = np.random.default_rng(0)
    numbers, kinds = random.normal(size=(rows, 20)).round(3), random.integers(0, 6, (rows, 5))
    odds = numbers[:, 0] - numbers[:, 1] * numbers[:, 2] + np.sin(2 * numbers[:, 3]) + (kinds[:, 0] == 2)
    table = (
        pd.DataFrame(numbers).add_prefix("lab").join(pd.DataFrame(np.array(list("abcdef"))[kinds]).add_prefix("kind"))
    )
    table = table.mask(random.random(table.shape) < 0.05).assign(ill=(random.logistic(size=rows) < odds).astype(int))
    scratch.mkdir(parents=True, exist_ok=True)
    table.to_csv(scratch / "large.csv", index=False)
    options = "--target", "ill", "--features", "all", "--out", scratch / "large", "--overwrite"
    cost = measure(*IMAGING, "train", scratch / "large.csv", *options, log=scratch / "log.txt")
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print((scratch / "log.txt").read_text())
    print(f"{rows:,} rows: {cost.seconds:.0f} s, {used:.0f} s of CPU, {cost.gigabytes:.1f} GB on {machine()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["scores", "speed"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--only", default=",".join(SETS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="A folder to leave the runs in.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        if given.what == "scores":
            scores(given.data, given.only.split(","), given.seed, given.keep or Path(temporary))
        else:
            speed(given.rows, given.keep or Path(temporary))
