"""One go at a run folder: the first, or a later one with `--resume`. Only rank 0 reads and writes the folder."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from imaging.core.errors import InputError
from imaging.core.files import remove, write_text
from imaging.core.progress import say, warn
from imaging.data import Cohort
from imaging.networks.ranks import Ranks
from imaging.planning.describe import duration
from imaging.planning.plan import Plan
from imaging.workflows.output import alone_in, check_output, replacing
from imaging.workflows.run_state import STATE, RunState
from imaging.workflows.settings import Settings

if TYPE_CHECKING:
    from imaging.training.checkpoints import Checkpoints

CHECKPOINTS, CONFIG, MODEL = "checkpoints", "config.yaml", "model"
RUN_FILES = (STATE, CONFIG, MODEL, CHECKPOINTS)


class Attempt:
    """`files` are those that the verb writes, beside the model, the config and the checkpoints.

    `settings` are the run's own, and `plan` is set if an earlier attempt has fixed it.
    """

    def __init__(
        self,
        data: object,
        out: Path,
        files: Sequence[str],
        settings: Settings,
        ranks: Ranks,
        *,
        started: float,
        overwrite: bool,
        resume: bool,
    ) -> None:
        self.out, self.ranks, self.files = out, ranks, (*RUN_FILES, *files)
        self.resume = resume

        self._look = partial(_look, data, out, self.files, overwrite, resume)
        self.state, self.replace, self.finished = ranks.first(self._look)
        self.settings = self.state.settings(settings, out) if self.state else settings
        self.plan = self.state.plan if self.state else None
        self.started = started - (self.state.spent if self.state else 0)

    def check(self, cohort: Cohort) -> None:
        """Refuse other data than the run began with."""
        if self.state:
            self.state.check(cohort, self.out)

    def deadline(self, plan: Plan) -> float:
        return self.started + (plan.schedule.time or math.inf)

    @contextmanager
    def writing(self, plan: Plan, cohort: Cohort) -> Iterator[None]:
        """The block writes the model last, as the sign of a whole run."""
        with ExitStack() as stack:

            def begin() -> None:
                stack.enter_context(alone_in(self.out))
                if self._look() != (self.state, self.replace, self.finished):
                    raise InputError(f"{self.out}: another command has written here meanwhile. Try again.")
                stack.enter_context(replacing(self.out, self.files, self.state is not None))
                if self.state:
                    say(f"{self.out} is already finished." if self.finished else f"Going on with {self.out}.")
                else:
                    self.state = RunState.of(self.settings, plan, cohort)
                    self.state.write(self.out)
                if not (self.out / CONFIG).exists():
                    write_text(self.out / CONFIG, self.settings.resolved(plan))

            self.ranks.first(begin)
            yield
            self.ranks.first(lambda: remove(self.out / CHECKPOINTS))
        took, time = monotonic() - self.started, plan.schedule.time
        if time and took > 1.1 * time and not self.finished:
            warn(f"This took {duration(took)}: the data needs more time than --time allows.")

    def checkpoints(self, name: str = "training") -> "Checkpoints":
        from imaging.training.checkpoints import Checkpoints

        return Checkpoints(self.out / CHECKPOINTS / name, self.settings.checkpoint_every, self.ranks, self.note)

    def note(self, steps: int = 0) -> None:
        """Record the time spent so far and, before the model is written, the `steps` that it took."""
        if self.state and self.ranks.leads:
            self.state.write(self.out, spent=monotonic() - self.started, steps=steps)


def _look(
    data: object, out: Path, files: Sequence[str], overwrite: bool, resume: bool
) -> tuple[RunState | None, bool, bool]:
    """The state to go on from, whether what is there may be replaced, and whether the run is already finished."""
    whole = (out / MODEL).exists()
    state = RunState.read(out) if resume and not (overwrite and whole) else None
    replace = overwrite or state is not None or (resume and not whole and not (out / CONFIG).exists())
    check_output(out, data, files, replace)
    return state, replace, whole and state is not None
