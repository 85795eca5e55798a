"""Rounds of federated averaging: the sites that are there train from the same weights, and theirs are averaged."""

from collections.abc import Sequence
from contextlib import suppress
from math import isfinite
from pathlib import Path

import numpy as np
from flwr.common import EvaluateIns, FitIns, FitRes, NDArrays, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server.strategy.aggregate import aggregate_inplace
from pydantic import Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from imaging.core.errors import InputError, listing
from imaging.core.files import atomic
from imaging.core.progress import say, warn
from imaging.core.schema import Schema
from imaging.core.terms import Task
from imaging.federation.agreement import Agreement, by_label
from imaging.federation.members import Member, Members, together
from imaging.federation.scores import SITE_SCORES, SiteScores

_ATTEMPTS = 3  # at a round that no site finishes
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly between whole numbers


class Share(Schema):
    """What one site has done so far. `missed` counts the rounds that it was absent from, and `cause` tells the last."""

    cases: int = 0
    patients: int = 0
    rounds: int = 0
    steps: int = 0
    missed: int = 0
    cause: str = ""
    labels: tuple[str, ...] = ()
    split: str = ""


class State(Schema):
    """`losses` has each finished round's mean training loss at each site."""

    agreement: Agreement
    shares: dict[str, Share] = Field(default_factory=dict)
    losses: tuple[dict[str, float], ...] = ()

    def is_gone(self, name: str) -> bool:
        """Whether a site has missed rounds and took no part in the last."""
        return bool(self.shares.get(name, Share()).missed) and name not in self.losses[-1]


class Rounds:
    """Each round ends with a checkpoint in `file`."""

    def __init__(self, state: State, weights: NDArrays, file: Path) -> None:
        self.state, self.weights, self.file = state, weights, file

    @classmethod
    def resumed(cls, file: Path) -> "Rounds":
        try:
            with safe_open(file, "numpy") as stored:
                weights = [stored.get_tensor(str(place)) for place in range(len(stored.keys()))]
                return cls(State.model_validate_json(stored.metadata()["state"]), weights, file)
        except (OSError, SafetensorError, ValueError, KeyError, TypeError):
            raise InputError(f"{file}: the checkpoint is damaged. Start anew with --overwrite.") from None

    def save(self) -> None:
        with atomic(self.file) as scratch:
            arrays = {str(place): array for place, array in enumerate(self.weights)}
            save_file(arrays, scratch, {"state": self.state.model_dump_json()})

    def run(self, members: Members, timeout: float) -> None:
        members.splits |= {name: share.split for name, share in self.state.shares.items() if share.rounds}
        members.begin(self.state.agreement)
        attempts = 0
        while (number := len(self.state.losses) + 1) <= self.state.agreement.rounds:
            present = members.ready(self._enough)
            if not self._enough(present):
                lost = listing(map(repr, self.untaught(present)))
                there = [member.link.name for member in present]
                absent = [f"Site {name}: {members.absence(name)}" for name in members.invited if name not in there]
                need = f"a site that has {lost}" if present else "a site"
                raise InputError("\n".join([f"Round {number} needs {need}. Go on with --resume.", *absent]))
            causes = self._round(present, members, timeout)
            attempts = attempts + 1 if causes else 0
            if attempts == _ATTEMPTS:
                raise InputError("\n".join([f"No site finished round {number}. Go on with --resume.", *causes]))
            self.save()

    def untaught(self, present: Sequence[Member] = ()) -> list[str]:
        """The labels that no site has trained on, and none of those `present` could."""
        taught = {name for share in self.state.shares.values() for name in share.labels}
        taught.update(name for member in present for name in self._labels_of(member))
        return [name for name in self.state.agreement.record.labels.names if name not in taught]

    def score(self, members: Members) -> dict[str, SiteScores]:
        """What each site finds of the weights as they are."""
        instruction, present = EvaluateIns(ndarrays_to_parameters(self.weights), {}), members.ready()
        replies = together(present, lambda one: one.link.ask(one.link.proxy.evaluate, instruction, members.wait))
        scores = {}
        for member, reply in zip(present, replies, strict=True):
            with suppress(ValidationError):
                if reply:
                    scores[member.link.name] = SITE_SCORES.validate_json(str(reply.metrics.get("scores")))
        return scores

    def _enough(self, present: Sequence[Member]) -> bool:
        """A classifier cannot do without one of its exclusive classes."""
        record = self.state.agreement.record
        needs_all = record.plan.task is Task.CLASSIFY and record.labels.exclusive
        return bool(present) and not (needs_all and self.untaught(present))

    def _labels_of(self, member: Member) -> tuple[str, ...]:
        counts = by_label(self.state.agreement.record.labels, member.summary, member.summary.counts)
        return tuple(name for name, count in counts.items() if count)

    def _round(self, present: Sequence[Member], members: Members, timeout: float) -> list[str]:
        """If no site finishes it, returns why."""
        state, start = self.state, ndarrays_to_parameters(self.weights)
        number, rounds, total = (
            len(state.losses),
            state.agreement.rounds,
            state.agreement.record.plan.schedule.steps or 0,
        )
        due = total * (number + 1) // rounds - total * number // rounds
        sizes = {member.link.name: member.summary.cases for member in present}
        steps = dict(zip(sizes, deal(due, list(sizes.values()), number), strict=True))
        asked = [member for member in present if steps[member.link.name]]

        def train(member: Member) -> FitRes | None:
            turn = FitIns(start, {"round": number, "steps": steps[member.link.name]})
            return member.link.ask(member.link.proxy.fit, turn, timeout)

        causes = {name: members.absence(name) for name in members.invited if name not in sizes}
        finished = []
        for member, reply in zip(asked, together(asked, train), strict=True):
            if reply and self._sound(reply):
                finished.append((member, reply))
            else:
                diverged = "its training diverged. Start anew with a lower schedule.learning_rate."
                causes[member.link.name] = diverged if reply else member.link.cause
        if not finished:
            return [f"Site {name}: {cause}" for name, cause in causes.items()]

        self.weights = aggregate_inplace([(member.link.proxy, reply) for member, reply in finished])
        shares = {name: Share() for name in members.invited} | state.shares
        for name, cause in causes.items():
            if cause != shares[name].cause:
                warn(f"Round {number + 1} goes without site {name}: {cause}")
            shares[name] = shares[name].model_copy(update={"missed": shares[name].missed + 1, "cause": cause})
        for member, _ in finished:
            name, size = member.link.name, member.summary.model_dump(include={"cases", "patients", "split"})
            members.splits[name] = member.summary.split
            done = {"rounds": shares[name].rounds + 1, "steps": shares[name].steps + steps[name]}
            shares[name] = shares[name].model_copy(update=size | done | {"labels": self._labels_of(member)})
        losses = {member.link.name: float(reply.metrics["loss"]) for member, reply in finished}
        self.state = State(agreement=state.agreement, shares=shares, losses=(*state.losses, losses))
        say(f"Round {number + 1} of {rounds}: loss " + ", ".join(f"{n} {loss:.3f}" for n, loss in losses.items()))
        return []

    def _sound(self, reply: FitRes) -> bool:
        weights = parameters_to_ndarrays(reply.parameters)
        alike = [array.shape for array in weights] == [array.shape for array in self.weights]
        return alike and isfinite(float(reply.metrics["loss"])) and all(np.isfinite(array).all() for array in weights)


def deal(steps: int, sizes: Sequence[int], number: int) -> list[int]:
    """Share a round's steps by the sites' sizes. Over the rounds, even the smallest gets its part."""
    edges = np.cumsum([0, *sizes]) / max(1, sum(sizes)) * steps
    return [int(share) for share in np.diff(np.floor(edges + (number + 1) * _GOLDEN % 1))]
