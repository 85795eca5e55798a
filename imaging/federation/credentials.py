"""Who may take part. Sites know the coordinator by its certificate, and it knows each site by a secret token."""

import hashlib
import hmac
import json
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import Field

from imaging.core.errors import InputError
from imaging.core.files import atomic
from imaging.core.schema import Schema

AUTHORITY = "coordinator.invalid"  # sites trust one certificate alone, so it need not name the machine that uses it
_VALID = timedelta(days=2 * 365)
_MOST_BYTES = 2**20


class Credential(Schema):
    role: str
    certificate: str

    def write(self, file: Path) -> None:
        with atomic(file) as scratch:
            scratch.touch(mode=0o600)
            scratch.write_text(self.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def read(cls, file: Path) -> Self:
        role, mend = cls.model_fields["role"].default, "Give the file that `imaging federate keys` made for this"
        try:
            with file.open("rb") as stream:
                values = json.loads(stream.read(_MOST_BYTES))
            if values["role"] != role and values["role"] in ("site", "coordinator"):
                raise InputError(f"{file}: this is a {values['role']}'s credential. {mend} {role}.")
            found = cls.model_validate(values)
            expires = found._checked().not_valid_after_utc
        except OSError as error:
            raise InputError(f"{file}: the credential cannot be read ({error.strerror}). {mend} {role}.") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{file}: this is no credential, or a damaged one. {mend} {role}.") from None
        if expires < datetime.now(UTC):
            raise InputError(f"{file}: this expired on {expires:%Y-%m-%d}. Make new ones with `imaging federate keys`.")
        return found

    def _checked(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.certificate.encode())


class SiteCredential(Credential):
    role: Literal["site"] = "site"
    name: str
    token: str = Field(pattern=r"^[0-9a-f]{64}$", repr=False)


class CoordinatorCredential(Credential):
    """`sites` holds the hash of each site's token."""

    role: Literal["coordinator"] = "coordinator"
    private_key: str = Field(repr=False)
    sites: dict[str, str]

    def owner(self, token: str) -> str | None:
        shown = _hashed(token).encode()
        return next((name for name, known in self.sites.items() if hmac.compare_digest(known.encode(), shown)), None)

    def _checked(self) -> x509.Certificate:
        certificate = super()._checked()
        if serialization.load_pem_private_key(self.private_key.encode(), None).public_key() != certificate.public_key():
            raise ValueError("The key is not the certificate's.")
        return certificate


def issue(names: Sequence[str]) -> tuple[CoordinatorCredential, list[SiteCredential]]:
    """The credentials of a new federation."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, AUTHORITY)])
    draft = x509.CertificateBuilder(
        subject, subject, key.public_key(), x509.random_serial_number(), now - timedelta(days=1), now + _VALID
    ).add_extension(x509.SubjectAlternativeName([x509.DNSName(AUTHORITY)]), critical=False)
    certificate = draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    sites = [SiteCredential(certificate=certificate, name=name, token=secrets.token_hex(32)) for name in names]
    hashed = {site.name: _hashed(site.token) for site in sites}
    return CoordinatorCredential(certificate=certificate, private_key=private.decode(), sites=hashed), sites


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
