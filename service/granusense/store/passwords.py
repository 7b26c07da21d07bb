"""Passwords as they are stored: hashed with Argon2id."""

import unicodedata

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from granusense.errors import UserError

SHORTEST, LONGEST = 12, 1024

hasher = PasswordHasher()


def hashed(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise UserError(f"a password needs {SHORTEST} to {LONGEST} characters; several words make a good one")
    return hasher.hash(_encoded(password))


def matches(password_hash: str | None, password: str) -> bool:
    """Takes as long without a hash, so that the time does not tell which users exist."""
    if password_hash is None:
        hasher.hash(_encoded(password))
        return False
    try:
        return hasher.verify(password_hash, _encoded(password))
    except (VerificationError, InvalidHashError):
        return False


def _encoded(password: str) -> bytes:
    # A terminal and a browser may compose the same accented letter differently.
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
