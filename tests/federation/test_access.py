import os
import socket

import psutil
import pytest

import imaging
from imaging.federation.options import Coordinating


def refusal(future):
    with pytest.raises(imaging.InputError) as caught:
        future.result()
    return str(caught.value)


def test_only_invited_sites_with_their_own_credential_get_in(federation, pictures, scans, tmp_path):
    net, other = federation("north,south,east"), federation("north,south")
    coordinator, north = net.coordinator(sites="north,south"), net.site("north", pictures)
    mistyped = tmp_path / "mistyped.key"
    text = net.keys.sites["south"].read_text()
    token = text.partition('"token": "')[2][:64]
    mistyped.write_text(text.replace(token, token[::-1]))

    assert "does not know this credential" in refusal(net.site("south", pictures, credential=mistyped))
    assert "the certificate there is not" in refusal(net.site("south", pictures, credential=other.keys.sites["south"]))
    assert "site east is not invited" in refusal(net.site("east", pictures))
    assert "site north is already connected" in refusal(net.site("north", pictures, wait=0.1))
    assert "cannot listen" in refusal(net.coordinator(out=tmp_path / "second"))
    port = int(net.address.rpartition(":")[2])
    hosts = {one.laddr.ip for one in psutil.Process().net_connections() if one.laddr.port == port}
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}

    south = net.site("south", scans, task="segment")
    assert all("its images are 3D, and the others' 2D" in refusal(one) for one in (coordinator, south))
    assert "needs two sites whose data fit" in refusal(north)
    assert sorted(path.name for path in net.folder.iterdir()) == ["keys"]


def test_an_absent_coordinator_and_absent_sites_are_named(federation, pictures):
    net = federation("north,south")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"{address}: no coordinator" in refusal(net.site("north", pictures, address=address, wait=0.1))
    assert "Site south: it had not joined" in refusal(net.coordinator(wait=0.1))


def test_by_default_nothing_listens_or_reports_beyond_this_machine():
    from flwr.supercore import telemetry

    assert Coordinating().address.startswith("127.0.0.1:")
    assert (telemetry.FLWR_TELEMETRY_ENABLED, os.environ["FLWR_DISABLE_UPDATE_CHECK"]) == ("0", "1")


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_keys_are_private_and_not_replaced_unasked(tmp_path):
    keys = imaging.federate("keys", out=tmp_path, sites=["St. Mary's", "../up"])
    for file in (keys.coordinator, *keys.sites.values()):
        assert (file.stat().st_mode & 0o777, file.resolve().is_relative_to(tmp_path)) == (0o600, True)
    assert "PRIVATE KEY" not in keys.sites["../up"].read_text()
    with pytest.raises(imaging.InputError, match="--overwrite"):
        imaging.federate("keys", out=tmp_path, sites="a,b")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"address": "https://host"}, "Write HOST:PORT"),
        ({"address": "8470"}, "Write HOST:PORT"),
        ({"sites": "north,suoth"}, "Did you mean 'south'"),
        ({"sites": "north"}, "two or more"),
        ({"strategy": "median"}, "'fedavg' or 'fedprox'"),
        ({"mu": 0.1}, "--strategy fedprox"),
        ({"time": "5m"}, "Give --steps"),
        ({"folds": 5}, "does not offer folds"),
        ({"credential": "absent.key"}, "cannot be read"),
        ({"credential": __file__}, "no credential"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_listens(federation, options, cause):
    assert cause in refusal(federation("north,south").coordinator(**options))


def test_the_coordinators_credential_is_no_sites(federation, pictures):
    net = federation("north,south")
    assert "a coordinator's credential" in refusal(net.site("north", pictures, credential=net.keys.coordinator))
