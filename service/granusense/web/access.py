"""What a route declares about its caller. One that only reads declares nothing: the gate covers it."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from granusense.store.users import Role


@dataclass(frozen=True)
class Caller:
    name: str  # a token's begins with "token:"
    role: Role
    is_token: bool


def login_needed(
    detail: str = "log in at /api/v1/login, or send a token as `Authorization: Bearer ...`",
) -> HTTPException:
    return HTTPException(401, detail, {"www-authenticate": "Bearer"})


def store_down() -> HTTPException:
    """The store's own error says where it is, which is not for strangers."""
    return HTTPException(503, "logins cannot be checked while the store is down")


@dataclass(frozen=True)
class Needs:
    role: Role

    async def __call__(self, request: Request) -> Caller:
        caller: Caller | None = getattr(request.state, "caller", None)
        caller = caller or await request.app.state.callers.of(request)
        if caller is None:
            raise login_needed()
        if not caller.role.covers(self.role):
            raise HTTPException(403, f"this needs the role {self.role}, and {caller.name} has {caller.role}")
        return caller


Viewer = Annotated[Caller, Depends(Needs(Role.VIEWER))]
Operator = Annotated[Caller, Depends(Needs(Role.OPERATOR))]
Engineer = Annotated[Caller, Depends(Needs(Role.ENGINEER))]


async def confirm_password(request: Request, caller: Caller, password: str) -> None:
    """For a signature. It counts as a login attempt, and is refused with 403 or 429."""
    if caller.is_token:
        raise HTTPException(403, "a token cannot sign; log in as a person")
    if not await request.app.state.logins.check(request, caller.name, password):
        raise HTTPException(403, "the password is wrong")
