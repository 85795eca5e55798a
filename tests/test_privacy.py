"""Nothing leaves the machine, and nothing about a patient enters a model."""

import shutil
import sys

import pandas as pd
import pydicom
import timm
from safetensors.torch import save_file

import imaging
from imaging.data.phantoms import write_phantoms
from tests.processes import start, status


def test_no_verb_tries_to_connect(pictures, tmp_path):
    save_file(timm.create_model("resnet10t").state_dict(), tmp_path / "weights.safetensors")
    assert status(start(_every_verb, pictures, tmp_path)) == 0
    assert (tmp_path / "attempts").read_text() == "socket.getaddrinfo\n"  # the test's own, which shows that it listens


def _every_verb(pictures, folder):
    import socket
    from contextlib import suppress

    def block(event, arguments):
        if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "socket.sendmsg"):
            with (folder / "attempts").open("a") as file:
                file.write(f"{event}\n")
            raise OSError("sockets are blocked")

    sys.addaudithook(block)
    with suppress(OSError):
        socket.getaddrinfo("127.0.0.1", None)
    run, start = folder / "run", {"backbone": "resnet10t", "weights": folder / "weights.safetensors", "steps": 2}
    imaging.inspect(pictures, folder / "inspected", target="disc")
    imaging.train(pictures, run, target="disc", set={"augment.sample": [{"name": "albumentations.Blur"}]}, **start)
    imaging.predict(run, pictures / "images" / "000.png", folder / "predicted", explain=True)
    imaging.evaluate(run, pictures, folder / "evaluated", target="disc")
    imaging.export(run, folder / "exported")
    imaging.pretrain(pictures / "images", folder / "pretrained", backbone="cnn", steps=2)
    imaging.demo(folder / "demo", set={"schedule.steps": 2})


def test_planted_names_and_ids_are_nowhere_in_the_model_folder(tmp_path):
    data, planted = tmp_path / "Wardplanted", ["Wardplanted", "Nameplanted", "MRN7654", "19570304", "Accplanted"]
    write_phantoms(data, 12)
    rows = pd.read_csv(data / "labels.csv")
    for number, old in enumerate(rows["scan"]):
        name = f"Nameplanted-{number}"
        shutil.move(data / "masks" / f"{old}.nii.gz", data / "masks" / f"{name}.nii.gz")
        for file in shutil.move(data / "images" / old, data / "images" / name).iterdir():
            header = pydicom.dcmread(file)
            header.PatientName, header.PatientID, header.PatientBirthDate = name, f"MRN7654{number}", "19570304"
            header.AccessionNumber = "Accplanted"
            header.save_as(file)
        planted.append(header.SeriesInstanceUID)
        rows.loc[number, ["scan", "patient_id"]] = name, header.PatientID
    rows.to_csv(data / "labels.csv", index=False)
    imaging.train(data, data.with_name("Wardplanted-first"), task="segment", steps=2)
    run = imaging.train(data, tmp_path / "run", target="finding", steps=2, weights=data.with_name("Wardplanted-first"))
    assert "MRN7654" in (run.out / "splits.csv").read_text()
    for file in tmp_path.glob("*/model/*"):
        assert not [word for word in planted if word.encode() in file.read_bytes()], file
