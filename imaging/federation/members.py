"""The sites that are there at the moment. One may come late or come back, and is let in without holding up a round."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event
from time import monotonic, sleep
from typing import TypeVar

from pydantic import ValidationError

from imaging.core.errors import listing
from imaging.core.progress import say, warn
from imaging.federation.agreement import Agreement
from imaging.federation.hub import Link
from imaging.federation.summary import Summary
from imaging.planning.describe import duration

Reply = TypeVar("Reply")

_GLANCE = 0.05  # seconds


@dataclass
class Member:
    """It is `ready` once it has preprocessed its cases by the plan."""

    link: Link
    summary: Summary
    ready: bool = False


class Members:
    """`wait` is how long a site may take to join, and to preprocess. `splits` are those that sites have trained on."""

    def __init__(self, invited: Sequence[str], wait: float) -> None:
        self.invited, self.wait = invited, wait
        self.agreement: Agreement | None = None
        self.splits: dict[str, str] = {}
        self._links: dict[str, Link] = {}
        self._members: dict[str, Member] = {}
        self._decided = Event()

    def greet(self, link: Link) -> None:
        """Take a new connection as far as it gets, which may be long."""
        self._links[link.name] = link
        if (reply := link.tell({}, self.wait)) is None:
            return
        try:
            member = Member(link, Summary.model_validate_json(str(reply.get("summary"))))
        except ValidationError:
            self._refuse(link, "its summary cannot be read. Run the same release of imaging everywhere.")
            return
        self._members[link.name] = member
        say(f"Site {link.name} has joined with {member.summary.cases} training cases.")
        self._decided.wait()
        if self.agreement and (misfit := self.agreement.kind.misfit(member.summary)):
            self._refuse(link, misfit)
        elif self.splits.get(link.name, member.summary.split) != member.summary.split:
            cause = "its training cases have changed since it last trained. Start it with the same data and options."
            self._refuse(link, cause)
        elif self.agreement:
            member.ready = link.tell({"agreement": self.agreement.model_dump_json()}, self.wait) is not None

    def gather(self, awaited: Collection[str]) -> dict[str, Summary]:
        """The summaries of the sites, once those that are `awaited` have joined or the time is up."""
        say(f"Waiting up to {duration(self.wait)} for {listing(awaited, 20)}.")
        self._until(lambda: {member.link.name for member in self._present()} >= set(awaited))
        return {member.link.name: member.summary for member in self._present()}

    def begin(self, agreement: Agreement) -> None:
        """Returns when the sites that are there have prepared, or gone."""
        self.agreement = agreement
        self._decided.set()
        self._until(lambda: all(member.ready for member in self._present()))

    def ready(self, enough: Callable[[list[Member]], bool] = bool) -> list[Member]:
        """In the order of their names. If they are not `enough`, waits for more."""

        def found() -> list[Member]:
            return [member for member in self._present() if member.ready]

        if not enough(found()):
            say(f"Too few sites are ready. Waiting up to {duration(self.wait)}.")
            self._until(lambda: enough(found()))
        return found()

    def absence(self, name: str) -> str:
        """Why a site is not taking part."""
        if name not in self._links:
            return "it had not joined."
        return self._links[name].cause or "it was still preparing."

    def finish(self, card: str, scored: Collection[str]) -> None:
        """The sites that have scored the last weights get the model card, and with it leave."""
        holders = [member for member in self._present() if member.link.name in scored and member.ready]
        together(holders, lambda member: member.link.tell({"card": card}, self.wait))
        self.dismiss("the run ended before this site was ready. Ask for its model folder.")

    def dismiss(self, cause: str) -> None:
        """Of the lines that are about single sites, each hears only its own."""
        first, *others = cause.split("\n")
        for name, link in list(self._links.items()):
            own = [line for line in others if line.startswith(f"Site {name}:")]
            link.refuse("the coordinator has stopped", "\n".join([first, *own]))

    def release(self) -> None:
        """Let the threads go that still wait for an agreement."""
        self._decided.set()

    def _present(self) -> list[Member]:
        return [member for _, member in sorted(self._members.copy().items()) if member.link.open]

    def _until(self, reached: Callable[[], bool]) -> None:
        end = monotonic() + self.wait
        while not reached() and monotonic() < end:
            sleep(_GLANCE)

    def _refuse(self, link: Link, cause: str) -> None:
        warn(f"Site {link.name} is left out: {cause}")
        link.refuse(f"site {link.name} is left out", cause)


def together(members: Sequence[Member], ask: Callable[[Member], Reply]) -> list[Reply]:
    """Ask all at once. An interruption does not wait for the answers."""
    threads = ThreadPoolExecutor(len(members) or 1)
    try:
        return list(threads.map(ask, members))
    finally:
        threads.shutdown(wait=False)
