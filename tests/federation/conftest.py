import socket
import traceback
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

import imaging
import imaging.federation  # switches Flower's telemetry off, and so comes before it

pytest.importorskip("flwr")
for role in ("coordinator", "site"):  # now, so that no thread's patience goes on imports
    import_module(f"imaging.workflows.federate_{role}")


class Federation:
    """A coordinator and sites on threads of this process, which talk over TLS on a free loopback port."""

    def __init__(self, folder, names):
        self.folder, self.keys = folder, imaging.federate("keys", out=folder / "keys", sites=names)
        self.threads = ThreadPoolExecutor(8)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"

    def coordinator(self, **options):
        usual = {"out": self.folder / "run", "credential": self.keys.coordinator, "address": self.address, "wait": 600}
        return self.threads.submit(imaging.federate, "coordinator", **usual | options)

    def site(self, name, data, **options):
        usual = {"out": self.folder / name, "credential": self.keys.sites[name], "address": self.address, "wait": 600}
        running = self.threads.submit(imaging.federate, "site", data, **usual | options)
        running.add_done_callback(lambda done: done.exception() and traceback.print_exception(done.exception()))
        return running


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    return lambda names: Federation(tmp_path_factory.mktemp("federation"), names)
