"""A site's end of the connection. The site calls out, so it needs no open port."""

from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from time import monotonic, sleep
from typing import Protocol

import grpc
from flwr.common import (
    EvaluateRes,
    FitRes,
    GetPropertiesRes,
    NDArrays,
    ndarrays_to_parameters,
    parameters_to_ndarrays,
    serde,
)
from flwr.proto.transport_pb2 import ClientMessage, ServerMessage
from flwr.proto.transport_pb2_grpc import FlowerServiceStub
from pydantic import ValidationError

from imaging.core.errors import InputError
from imaging.core.progress import say
from imaging.core.schema import explain
from imaging.federation.agreement import Agreement
from imaging.federation.credentials import AUTHORITY, SiteCredential
from imaging.federation.options import Joining, is_loopback
from imaging.federation.scores import SITE_SCORES, SiteScores
from imaging.federation.summary import Summary
from imaging.federation.wire import CHANNEL, DONE, TOKEN
from imaging.planning.describe import duration

_PAUSE = 0.5  # seconds between attempts to connect


class Work(Protocol):
    """What a coordinator can ask of a site. Nothing but what these return is ever sent, not even an error's text."""

    summary: Summary

    def prepare(self, agreement: Agreement) -> None: ...

    def train(self, weights: NDArrays, number: int, steps: int) -> tuple[NDArrays, float]: ...

    def score(self, weights: NDArrays) -> SiteScores: ...


def take_part(work: Work, credential: SiteCredential, options: Joining) -> str:
    """Answer the coordinator until it sends the model card, which is returned. A lost connection is made again."""
    lost: float | None = None
    met = False
    while True:
        code, details = grpc.StatusCode.UNAVAILABLE, ""
        try:
            with _stream(credential, options.address) as (messages, replies):
                for message in messages:
                    if "card" in message.get_properties_ins.config:
                        return str(message.get_properties_ins.config["card"].string)
                    replies.put(_answer(message, work))
                    lost, met = None, True
        except grpc.RpcError as error:
            code, details = error.code(), error.details() or ""
        if refusal := _refusal(code, details, credential.name):
            raise InputError(f"{options.address}: {refusal}")
        if lost is not None and monotonic() - lost > options.wait:
            raise InputError(f"{options.address}: {_silence(code, credential.name, options.wait, met)}")
        if lost is None:
            lost = monotonic()
            say(f"No connection to the coordinator at {options.address}. Trying for {duration(options.wait)}.")
        sleep(_PAUSE)


@contextmanager
def _stream(
    credential: SiteCredential, address: str
) -> Iterator[tuple[Iterator[ServerMessage], SimpleQueue[ClientMessage | None]]]:
    options = [
        *CHANNEL,
        ("grpc.default_authority", AUTHORITY),
        ("grpc.enable_http_proxy", int(not is_loopback(address))),
        ("grpc.use_local_subchannel_pool", 1),  # or a new attempt would inherit the last one's back-off
    ]
    replies: SimpleQueue[ClientMessage | None] = SimpleQueue()
    trust = grpc.ssl_channel_credentials(credential.certificate.encode())
    with grpc.secure_channel(f"dns:///{address}", trust, options) as channel:
        try:
            stub = FlowerServiceStub(channel)
            yield stub.Join(iter(replies.get, None), metadata=[(TOKEN, credential.token)]), replies
        finally:
            replies.put(None)


def _answer(message: ServerMessage, work: Work) -> ClientMessage:
    if message.HasField("fit_ins"):
        turn = serde.fit_ins_from_proto(message.fit_ins)
        start = parameters_to_ndarrays(turn.parameters)
        weights, loss = work.train(start, int(turn.config["round"]), int(turn.config["steps"]))
        trained = FitRes(DONE, ndarrays_to_parameters(weights), work.summary.cases, {"loss": loss})
        return ClientMessage(fit_res=serde.fit_res_to_proto(trained))
    if message.HasField("evaluate_ins"):
        scores = work.score(parameters_to_ndarrays(serde.parameters_from_proto(message.evaluate_ins.parameters)))
        scored = EvaluateRes(DONE, 0.0, work.summary.held, {"scores": SITE_SCORES.dump_json(scores).decode()})
        return ClientMessage(evaluate_res=serde.evaluate_res_to_proto(scored))
    config = serde.get_properties_ins_from_proto(message.get_properties_ins).config
    if "agreement" in config:
        work.prepare(_agreement(str(config["agreement"])))
    else:
        say("Connected. Waiting for the plan.")
    told = GetPropertiesRes(DONE, {} if config else {"summary": work.summary.model_dump_json()})
    return ClientMessage(get_properties_res=serde.get_properties_res_to_proto(told))


def _agreement(text: str) -> Agreement:
    try:
        return Agreement.model_validate_json(text)
    except ValidationError as error:
        raise InputError(
            f"The coordinator's plan cannot be read ({explain(error)}) Run the same release of imaging everywhere."
        ) from None


def _refusal(code: grpc.StatusCode, details: str, name: str) -> str | None:
    """What no further attempt would change."""
    mend = "Ask whoever runs it for this site's file from the same `imaging federate keys` as theirs."
    if code is grpc.StatusCode.UNAUTHENTICATED:
        return f"the coordinator does not know this credential. {mend}"
    if code is grpc.StatusCode.PERMISSION_DENIED:
        return f"site {name} is not invited to this run. Ask to be added to the coordinator's --sites."
    if code is grpc.StatusCode.FAILED_PRECONDITION:
        return details
    if "CERTIFICATE_VERIFY_FAILED" in details:
        return f"the certificate there is not the one in this credential, so nothing was sent. Check --address. {mend}"
    return None


def _silence(code: grpc.StatusCode, name: str, waited: float, met: bool) -> str:
    if code is grpc.StatusCode.ALREADY_EXISTS:
        return f"site {name} is already connected. Stop the other process, or use this site's own credential."
    if met:
        return (
            f"the coordinator has been gone for {duration(waited)}. It has finished without this site or has stopped, "
            "or the network is down. Ask whoever runs it; if the run goes on, start this site again."
        )
    return (
        f"no coordinator could be reached for {duration(waited)}. Check that it is running, that it listens on an "
        "--address that this machine can reach, and that no firewall is in the way; or raise --wait."
    )
