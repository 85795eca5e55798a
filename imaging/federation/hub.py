"""The coordinator's end of the connections: Flower's service, over TLS, for known sites only."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import TIMEOUT_MAX, Lock, Thread, Timer
from typing import TypeVar

import grpc
from flwr.common import Config, GetPropertiesIns
from flwr.proto import transport_pb2_grpc
from flwr.proto.transport_pb2 import ClientMessage, ServerMessage
from flwr.server import SimpleClientManager
from flwr.server.superlink.fleet.grpc_bidi.flower_service_servicer import FlowerServiceServicer
from flwr.server.superlink.fleet.grpc_bidi.grpc_bridge import GrpcBridge, GrpcBridgeClosed
from flwr.server.superlink.fleet.grpc_bidi.grpc_client_proxy import GrpcClientProxy

from imaging.core.errors import InputError
from imaging.core.progress import warn
from imaging.federation.credentials import CoordinatorCredential
from imaging.federation.wire import CHANNEL, TOKEN
from imaging.planning.describe import duration

Instruction = TypeVar("Instruction")
Reply = TypeVar("Reply")


class Link:
    """One connection of one site. Once it is closed, `cause` says why."""

    def __init__(self, name: str, context: grpc.ServicerContext) -> None:
        self.name, self.context, self.cause = name, context, ""
        self.proxy = GrpcClientProxy(name, GrpcBridge())

    @property
    def open(self) -> bool:
        return not self.cause

    def ask(
        self, call: Callable[[Instruction, None, None], Reply], instruction: Instruction, seconds: float
    ) -> Reply | None:
        """Make one of `proxy`'s calls. None if the site goes away, or is cut off for taking longer than `seconds`."""
        timer = Timer(min(seconds, TIMEOUT_MAX), self._cut_off, [seconds])
        timer.daemon = True
        timer.start()
        try:
            return call(instruction, None, None)
        except GrpcBridgeClosed:
            return None
        finally:
            timer.cancel()

    def tell(self, config: Config, seconds: float) -> Config | None:
        reply = self.ask(self.proxy.get_properties, GetPropertiesIns(config), seconds)
        return reply.properties if reply else None

    def refuse(self, verdict: str, cause: str) -> None:
        """Hang up, and let the site know why it need not try again."""
        if self.open:
            self.context.set_code(grpc.StatusCode.FAILED_PRECONDITION)
            self.context.set_details(f"{verdict}: {cause}"[:1500])
            self.close(cause)

    def close(self, cause: str = "its connection was lost. Its own messages say why.") -> None:
        self.cause = self.cause or cause
        self.proxy.bridge.close()

    def _cut_off(self, seconds: float) -> None:
        self.close(f"it did not answer within {duration(seconds)}. If it is only slow, raise --timeout or --wait.")
        self.context.cancel()


class _Gate(transport_pb2_grpc.FlowerServiceServicer):
    def __init__(self, credential: CoordinatorCredential, invited: Collection[str], greet: Callable[[Link], None]):
        self.credential, self.invited, self.greet = credential, invited, greet
        self.links: dict[str, Link] = {}
        self.lock = Lock()

    def Join(self, request_iterator: Iterator[ClientMessage], context: grpc.ServicerContext) -> Iterator[ServerMessage]:
        name = self.credential.owner(str(dict(context.invocation_metadata()).get(TOKEN, ""))) or ""
        if name not in self.invited:
            warn(f"Refused {context.peer()}: {f'site {name} is not among --sites' if name else 'unknown credential'}.")
            context.abort(grpc.StatusCode.PERMISSION_DENIED if name else grpc.StatusCode.UNAUTHENTICATED, "")
        with self.lock:
            if name in self.links and self.links[name].open:
                context.abort(grpc.StatusCode.ALREADY_EXISTS, "")
            link = self.links[name] = Link(name, context)
        if not context.add_callback(link.close):
            link.close()
        Thread(target=self.greet, args=[link], daemon=True).start()
        with suppress(GrpcBridgeClosed):
            service = FlowerServiceServicer(SimpleClientManager(), lambda: link.proxy.bridge)
            yield from service.Join(request_iterator, context)


@contextmanager
def listening(
    address: str, credential: CoordinatorCredential, invited: Collection[str], greet: Callable[[Link], None]
) -> Iterator[None]:
    """`greet` gets each new connection, on a thread of its own."""
    gate, most = _Gate(credential, invited, greet), 2 * len(invited) + 16
    options = [*CHANNEL, ("grpc.so_reuseport", 0)]
    server = grpc.server(ThreadPoolExecutor(most), options=options, maximum_concurrent_rpcs=most)
    transport_pb2_grpc.add_FlowerServiceServicer_to_server(gate, server)
    identity = credential.private_key.encode(), credential.certificate.encode()
    try:
        server.add_secure_port(address, grpc.ssl_server_credentials([identity]))
    except RuntimeError:
        raise InputError(
            f"--address: cannot listen on {address}. Choose a free port, and an address of this machine."
        ) from None
    server.start()
    try:
        yield
    finally:
        for link in list(gate.links.values()):
            link.close()
        server.stop(grace=2).wait()
