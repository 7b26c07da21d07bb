"""Who may have a session."""

import hmac
from datetime import UTC, datetime
from pathlib import Path

import structlog
from asyncua import ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.permission_rules import User, UserRole
from cryptography import x509

from granusense.config.secret import Secret
from granusense.errors import UserError
from granusense.opcua.pki import fingerprint, trusted

log = structlog.get_logger()

MAX_REJECTED = 50


class Clients:
    """The folders of client certificates. They are read at each connection, so changes need no restart."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._trusted, self._rejected = folder / "trusted", folder / "rejected"
        try:
            self._trusted.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(
                f"{self._trusted}: {error.strerror}; set opcua.certificates to a writable folder"
            ) from error

    def admit(self, der: bytes) -> None:
        certificate = x509.load_der_x509_certificate(der)
        client = {"client": certificate.subject.rfc4514_string()[:200], "fingerprint": fingerprint(der)}
        try:
            if der not in trusted(self._folder):
                fix = f"if the fingerprint is the client's, move {self._keep(der)} to {self._trusted}"
                log.warning("client not trusted", **client, fix=fix)
                raise ServiceError(ua.StatusCodes.BadCertificateUntrusted)
        except OSError as error:
            log.warning("client not trusted", **client, not_saved=str(error))
            raise ServiceError(ua.StatusCodes.BadCertificateUntrusted) from error
        if not certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc:
            log.warning("client certificate out of date", **client, fix="renew it, or correct the clock")
            raise ServiceError(ua.StatusCodes.BadCertificateTimeInvalid)

    def _keep(self, der: bytes) -> Path:
        self._rejected.mkdir(exist_ok=True)
        path = self._rejected / f"{fingerprint(der)}.der"
        path.write_bytes(der)
        others = sorted(set(self._rejected.glob("*.der")) - {path}, key=lambda p: -p.stat().st_mtime)
        for old in others[MAX_REJECTED - 1 :]:
            old.unlink(missing_ok=True)
        return path


class Users:
    """Stands in for asyncua's user manager, which makes anyone called "admin" an administrator."""

    def __init__(self, passwords: dict[str, Secret]) -> None:
        self._passwords = passwords
        self.token = ua.UserNameIdentityToken if passwords else ua.AnonymousIdentityToken

    def get_user(self, _server: object, username: str | None, password: str | None, **_: object) -> object:
        if self._passwords and (refusal := self._refusal(username or "", password or "")):
            log.warning("login refused", reason=refusal)
            return None
        return User(UserRole.User, username)

    def _refusal(self, name: str, password: str) -> str | None:
        if name not in self._passwords:
            return "unknown user"  # not named, as it may be a password typed into the wrong field
        try:
            expected = self._passwords[name].reveal()
        except UserError as error:
            return str(error)
        return (
            None
            if hmac.compare_digest(password.encode(), expected.encode())
            else f"wrong password for {name}"
        )
