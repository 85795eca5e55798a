"""The command line. It parses and prints."""

import gc
import signal
import sys

import typer
import typer.core

from imaging.cli.federation import federation
from imaging.cli.verbs import app
from imaging.core.errors import InputError

typer.core.HAS_RICH = False  # or releases before 0.21 put backslashes in plain help
app.add_typer(federation, name="federate")


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="imaging")
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
    finally:
        gc.freeze()  # collecting the libraries' objects would hold up the exit for a second
