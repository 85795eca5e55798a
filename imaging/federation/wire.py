"""What both ends of a connection have to agree on."""

import torch
from flwr.common import GRPC_MAX_MESSAGE_LENGTH, Code, NDArrays, Status
from torch import nn

TOKEN = "site-token"
DONE = Status(Code.OK, "")
# Pings find a frozen machine or a cut cable within a minute, also while nothing else is sent.
CHANNEL = (
    ("grpc.max_send_message_length", GRPC_MAX_MESSAGE_LENGTH),
    ("grpc.max_receive_message_length", GRPC_MAX_MESSAGE_LENGTH),
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 40_000),
    ("grpc.keepalive_timeout_ms", 40_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
)


def weights_of(network: nn.Module) -> NDArrays:
    """All that is averaged: the parameters, and the running statistics of normalisation layers."""
    return [tensor.cpu().contiguous().numpy().copy() for tensor in _averaged(network)]


def set_weights(network: nn.Module, weights: NDArrays) -> None:
    for tensor, array in zip(_averaged(network), weights, strict=True):
        tensor.copy_(torch.from_numpy(array))


def _averaged(network: nn.Module) -> list[torch.Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
