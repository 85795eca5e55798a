"""Real processes that start at once, because they are forked from one that has done the imports."""

import multiprocessing
import os
import time

from safetensors.torch import load_file

import imaging

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.processes", "imaging.workflows.members", "imaging.workflows.validation"])


def start(work, *arguments, env=None, **options):
    process = _CONTEXT.Process(target=_run, args=(work, arguments, options, env or {}), daemon=True)
    process.start()
    return process


def _run(work, arguments, options, env):
    os.environ.update(env)
    try:
        work(*arguments, **options)
    except imaging.InputError as error:
        print(error)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def status(process):
    process.join(300)
    return process.exitcode


def wait_for(folder, pattern, process):
    """Until a matching file is there, or the process has ended."""
    while not any(folder.glob(pattern)) and process.is_alive():
        time.sleep(0.002)


def weights(run):
    return {key: tensor.tolist() for key, tensor in load_file(run / "model" / "model.safetensors").items()}
