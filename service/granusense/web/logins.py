"""Checks passwords, at a rate too low for guessing."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import IPv6Address, IPv6Network

from fastapi import HTTPException, Request

from granusense.runtime.trail import Trail
from granusense.store import passwords, users
from granusense.store.database import Database
from granusense.store.users import User
from granusense.web.throttle import Throttle

MOST_FOR_A_NAME, MOST_FROM_AN_ADDRESS, WINDOW_SECONDS = 5, 20, 300
MOST_WAITING = 16

# One at a time: a hash takes 64 MiB and much of a processor, and predictions come first.
_hashing = ThreadPoolExecutor(1, "passwords")


def address_of(request: Request) -> str:
    return request.client.host[:64] if request.client else ""


class Logins:
    def __init__(self, database: Database, trail: Trail) -> None:
        self._database, self._trail = database, trail
        self._names = Throttle(MOST_FOR_A_NAME, WINDOW_SECONDS)
        self._addresses = Throttle(MOST_FROM_AN_ADDRESS, WINDOW_SECONDS)
        self._waiting = 0

    async def check(self, request: Request, name: str, password: str) -> User | None:
        """The user, if the password is theirs. An unknown or disabled one is treated as a wrong password."""
        address = address_of(request)
        counters = ((self._names, name), (self._addresses, _network(address)))
        if wait := math.ceil(max(throttle.wait(key) for throttle, key in counters)):
            raise _too_many(f"too many wrong passwords; try again in {wait} s", wait)
        if self._waiting >= MOST_WAITING:
            raise _too_many("too many logins at once; try again in a moment", 1)

        # Counted beforehand, or guesses sent together would all get through.
        for throttle, key in counters:
            throttle.count(key)
        self._waiting += 1
        wrong = False
        try:
            user = await self._database.read(users.find, name)
            stored = user.password_hash if user and not user.disabled else None
            loop = asyncio.get_running_loop()
            wrong = not await loop.run_in_executor(_hashing, passwords.matches, stored, password)
        finally:
            self._waiting -= 1
            if not wrong:
                for throttle, key in counters:
                    throttle.refund(key)
        if wrong:
            self._trail.login_failed(user.name if user else None, address, request.scope["path"])
            return None
        return user


def _too_many(detail: str, seconds: int) -> HTTPException:
    return HTTPException(429, detail, {"retry-after": str(seconds)})


def _network(address: str) -> str:
    """One IPv6 machine commands a whole /64."""
    with suppress(ValueError):
        return str(IPv6Address(address).ipv4_mapped or IPv6Network((address, 64), strict=False))
    return address
