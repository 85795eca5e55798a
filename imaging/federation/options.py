"""The options of a federation, beside those of ordinary training."""

import re
from collections.abc import Sequence
from ipaddress import ip_address
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, PositiveFloat, PositiveInt, model_validator

from imaging.core.errors import InputError
from imaging.core.schema import Schema
from imaging.data.options import Words
from imaging.data.words import fold
from imaging.planning.plan import Seconds

PORT = 8470
_LOOPBACK = f"127.0.0.1:{PORT}"
_USUAL_MU = 0.01
_LONGEST_NAME = 60


def _address(text: str) -> str:
    found = re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?", text.strip())
    if not found or found[1].isdecimal() or not 0 < int(found[2] or PORT) < 2**16:
        raise ValueError(f"'{text}' is not an address. Write HOST:PORT, such as {_LOOPBACK}.")
    return f"{found[1]}:{int(found[2] or PORT)}"


def is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


Address = Annotated[str, AfterValidator(_address)]


class Joining(Schema):
    """Every option is described in docs/federation.md."""

    address: Address = _LOOPBACK
    wait: Seconds = 120


class Coordinating(Schema):
    """Every option is described in docs/federation.md."""

    address: Address = _LOOPBACK
    sites: Words = ()
    rounds: PositiveInt | None = None
    strategy: Literal["fedavg", "fedprox"] = "fedavg"
    mu: PositiveFloat | None = None
    wait: Seconds = 1800
    timeout: Seconds = 600

    @property
    def pull(self) -> float:
        """The weight of the proximal term."""
        return (self.mu or _USUAL_MU) if self.strategy == "fedprox" else 0.0

    @model_validator(mode="after")
    def _mu_is_used(self) -> Self:
        if self.mu and self.strategy != "fedprox":
            raise ValueError("--mu belongs to FedProx. Add --strategy fedprox, or leave it out.")
        return self


def site_names(given: str | Sequence[str]) -> tuple[str, ...]:
    """From a list, or from text with commas."""
    names = Coordinating.parse({"sites": given}, "Options").sites
    if odd := [name for name in names if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME)]:
        raise InputError(f"--sites: {odd[0]!r} is not a name. Use 1 to {_LONGEST_NAME} printable characters.")
    if len(names) < 2 or len(set(map(fold, names))) < len(names):
        raise InputError("--sites: name two or more sites, each once, such as --sites north,south.")
    return names
