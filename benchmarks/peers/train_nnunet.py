"""Trains small nnU-Nets with nnunetv2 and predicts with them: train_nnunet.py WORK STEPS

WORK/raw holds the data sets and WORK/jobs.json says what to train. The masks go to WORK/theirs/JOB/{plain,mirrored}.
"""

import json
import multiprocessing
import os
import sys
from pathlib import Path

WORK, STEPS = Path(sys.argv[1]), int(sys.argv[2])
os.environ |= {f"nnUNet_{name}": str(WORK / name) for name in ("raw", "preprocessed", "results")}
os.environ |= {"nnUNet_compile": "f", "nnUNet_def_n_proc": "1"}


def shrink(configuration: dict, features: list[int]) -> None:
    """A few narrow stages and a patch that is smaller than most images, so that tiles are blended."""
    import numpy as np

    design = configuration["architecture"]["arch_kwargs"]
    depth = design["n_stages"] = min(len(features), design["n_stages"])
    for key in {"kernel_sizes", "strides", "n_conv_per_stage", "n_blocks_per_stage"} & design.keys():
        design[key] = design[key][:depth]
    design["n_conv_per_stage_decoder"] = design["n_conv_per_stage_decoder"][: depth - 1]
    design["features_per_stage"] = features[:depth]
    multiple = np.prod(design["strides"], axis=0)
    patch = np.maximum(
        2, np.round(np.multiply(configuration["patch_size"], [0.6, 1.1, 0.7][-len(multiple) :]) / multiple)
    )
    configuration["patch_size"] = (patch * multiple).astype(int).tolist()
    configuration["batch_size"] = 2 if len(multiple) == 3 else 8


def run(name: str, job: dict) -> None:
    import torch
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.run.run_training import get_trainer_from_args

    number, configuration, cpu = int(job["data"][7:10]), job["configuration"], torch.device("cpu")
    os.environ.update(nnUNet_n_proc_DA="1")
    planning.extract_fingerprints([number], num_processes=1, clean=False, verbose=False)
    plans_name = planning.plan_experiments([number], job["planner"])
    file = WORK / "preprocessed" / job["data"] / f"{plans_name}.json"
    plans = json.loads(file.read_text())
    known = plans["configurations"]
    shrink(known["2d" if configuration == "2d" else "3d_fullres"], job.get("features", [8, 16, 32, 64]))
    if configuration == "3d_lowres":  # which nnU-Net plans by itself only for large images
        spacing = [1.3 * step for step in known["3d_fullres"]["spacing"]]
        known[configuration] = {"inherits_from": "3d_fullres", "spacing": spacing, "data_identifier": "lowres"}
    file.write_text(json.dumps(plans))
    planning.preprocess([number], plans_name, [configuration], [1])
    os.environ.update(nnUNet_n_proc_DA="0")  # augment in this process
    volumes = plans["original_median_shape_after_transp"][0] > 1
    trainer_name = "nnUNetTrainerAdam" if volumes else "nnUNetTrainer"  # with SGD their masks would still be empty
    for fold in job["folds"]:
        trainer = get_trainer_from_args(job["data"], configuration, fold, trainer_name, plans_name, device=cpu)
        trainer.num_epochs, trainer.num_iterations_per_epoch, trainer.num_val_iterations_per_epoch = 1, STEPS, 1
        if not Path(trainer.output_folder, "checkpoint_final.pth").exists():
            trainer.run_training()
    for mode in ("plain", "mirrored"):
        predictor = nnUNetPredictor(use_mirroring=mode == "mirrored", device=cpu, allow_tqdm=False)
        predictor.initialize_from_trained_model_folder(trainer.output_folder_base, None)
        images, out = WORK / "raw" / job["data"] / "imagesTs", WORK / "theirs" / name / mode
        out.mkdir(parents=True, exist_ok=True)
        predictor.predict_from_files_sequential(str(images), str(out))
    (WORK / "theirs" / name / "model.txt").write_text(trainer.output_folder_base)


if __name__ == "__main__":
    forking = multiprocessing.get_context("fork")
    multiprocessing.get_context = lambda method=None: forking  # a spawned worker would import torch again
    for name, job in json.loads((WORK / "jobs.json").read_text()).items():
        if not (WORK / "theirs" / name / "model.txt").exists():
            run(name, job)
