"""asyncua's client, made to check whom it talks to and to explain why it is turned away."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import structlog
from asyncua import Client, ua

from granusense.config.server import ServerSection
from granusense.errors import UserError
from granusense.opcua import endpoints, pki

log = structlog.get_logger()

WARN_BEFORE = timedelta(days=30)
LOGIN_PAUSE = 60.0  # PLCs lock an account after a few wrong logins
CERTIFICATE_PAUSE = 2.0  # servers log each rejection, and some keep a file of it

LOGIN_CODES = ("BadUser", "BadIdentity")
CERTIFICATE_CODES = ("BadCertificate", "BadSecurityChecksFailed")


class SecureClient(Client):  # type: ignore[misc]
    def __init__(self, server: ServerSection, timeout: float) -> None:
        # The subscription's heartbeat is the watchdog; asyncua's own probe would drop a slow but living link.
        super().__init__(server.url, timeout=timeout, watchdog_intervall=3600)
        self.name = self.description = "granusense"
        self.expiries: dict[str, datetime] = {}
        self._server, self._timeout = server, timeout
        self._own: pki.Identity | None = None
        self._introduced = self._logging_in = False  # how far `connect` has come

    async def connect(self) -> None:
        if self._server.security != "none":
            offered = await endpoints.discover(self._server.url, self._timeout)
            await asyncio.to_thread(self._secure, endpoints.strongest(offered, self._server))
        await super().connect()

    def _secure(self, endpoint: ua.EndpointDescription) -> None:
        server, theirs = self._server, endpoints.certificate_of(endpoint)
        own = pki.own_identity(server.certificates)
        endpoints.require_current(theirs)
        endpoints.require_trusted(theirs, server.url, server.certificates)
        policy = endpoints.POLICIES[endpoint.SecurityPolicyUri]
        self.security_policy = policy(theirs, *pki.load_pair(own.certificate, own.key), endpoint.SecurityMode)
        self.uaclient.set_security(self.security_policy)
        self.application_uri, self._own = own.uri, own
        self.expiries = {"own": own.expires, "server": theirs.not_valid_after_utc}
        if server.user and server.password:
            self.set_user(server.user)
            self.set_password(server.password.reveal())
        if server.user_certificate and server.user_key:
            pair = pki.load_pair(server.user_certificate, server.user_key)
            self.user_certificate, self.user_private_key = pair
            self.expiries["user"] = pair[0].not_valid_after_utc

    async def send_hello(self) -> None:
        # Where a proxy accepts and closes at once, asyncua would wait its whole timeout for an answer.
        if self.uaclient.protocol.is_closed:
            raise ConnectionError("it closed the connection")
        await super().send_hello()

    async def open_secure_channel(self, renew: bool = False) -> None:
        self._introduced = True
        if renew:
            await super().open_secure_channel(renew)
        else:
            with _raising_faults(self.uaclient.protocol):
                await super().open_secure_channel()
        # asyncua judges a token's age by our clock, but the server stamped it with its own.
        channel = self.uaclient.protocol._connection
        pending = channel.next_security_token
        (pending if pending.TokenId else channel.security_token).CreatedAt = datetime.now(UTC)

    async def create_session(self) -> ua.CreateSessionResult:
        result = await super().create_session()
        if self._server.security != "none":
            # Unlike the list that we chose from, this one is signed.
            best = endpoints.strongest(result.ServerEndpoints, self._server)
            if best.SecurityPolicyUri != self.security_policy.URI:
                raise UserError("its strongest policy was hidden from us; check what lies between us and it")
        return result

    async def activate_session(self, **login: Any) -> ua.ActivateSessionResult:
        self._logging_in = True
        return await super().activate_session(**login)

    def server_policy(self, token_type: ua.UserTokenType) -> ua.UserTokenPolicy:
        """How a login is protected. asyncua takes the first way on offer, even if that is in clear."""
        if token_type == ua.UserTokenType.Anonymous:
            return super().server_policy(token_type)
        ways = {
            way.SecurityPolicyUri or self.security_policy.URI: way.PolicyId
            for way in self._policy_ids or ()
            if way.TokenType == token_type
        }
        if not ways:
            kind = "user name" if self._server.user else "certificate"
            raise UserError(f"it takes no login by {kind}; enable that on it, or change the login")
        uri = next((uri for uri in endpoints.POLICIES if uri in ways), None)
        if uri is None and self._server.security != "encrypt":
            raise UserError('it wants the login in clear or weakly protected; use security = "encrypt"')
        uri = uri or next(iter(ways))
        return ua.UserTokenPolicy(PolicyId=ways[uri], TokenType=token_type, SecurityPolicyUri=uri)

    def refusal(self, error: Exception) -> tuple[str, float | None] | None:
        """If security is why `connect` failed: what to do about it, and the seconds to wait."""
        server = self._server
        code = ua.StatusCode(error.code).name if isinstance(error, ua.UaStatusCodeError) else ""
        if self._logging_in and code.startswith(LOGIN_CODES + CERTIFICATE_CODES):
            if server.user_certificate:
                fix = f"give {server.user_certificate} to a user on it"
                return f"it refused our user certificate ({code}); {fix}", LOGIN_PAUSE
            if server.user and code.startswith(LOGIN_CODES):
                fix = "check the name and the password, and that the account is not locked"
                return f"it refused the login of {server.user} ({code}); {fix}", LOGIN_PAUSE
            if code.startswith(LOGIN_CODES):
                return f"it wants a login ({code}); give it a user and a password", CERTIFICATE_PAUSE
        if self._own and self._introduced:
            fix = f"install {self._own.certificate} among its trusted certificates, and check its clock"
            if code.startswith(CERTIFICATE_CODES):
                return f"it rejected our certificate ({code}); {fix}", CERTIFICATE_PAUSE
            if isinstance(error, ConnectionError) and not self._logging_in:
                return f"it hung up on seeing our certificate; {fix}", None
        if server.security == "none" and (code.startswith("BadSecurity") or "No matching end" in str(error)):
            return 'it does not accept security = "none"; use "encrypt"', None
        return None


@contextmanager
def _raising_faults(protocol: Any) -> Iterator[None]:
    """asyncua takes a fault in answer to opening a channel for success, and loses its status code."""
    deliver = protocol._call_callback

    def check_and_deliver(request: int, body: Any) -> None:
        protocol.check_answer(body, "")
        deliver(request, body)

    protocol._call_callback = check_and_deliver
    try:
        yield
    finally:
        del protocol._call_callback


async def warn_of_expiry(url: str, expiries: dict[str, datetime]) -> None:
    """Daily, since a session may last for months."""
    while True:
        for whose, expires in expiries.items():
            if expires - datetime.now(UTC) < WARN_BEFORE:
                log.warning("certificate expires soon", url=url, certificate=whose, on=f"{expires:%Y-%m-%d}")
        await asyncio.sleep(timedelta(days=1).total_seconds())
