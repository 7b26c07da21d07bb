"""Routes to log in and out."""

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field

from granusense.config.http import HttpSection
from granusense.files.settings import Section
from granusense.store import credentials, passwords
from granusense.store.database import Database, StoreUnavailableError
from granusense.store.users import Role
from granusense.web.access import Caller, Viewer, login_needed, store_down
from granusense.web.callers import Callers, cookie_name, credential_of
from granusense.web.logins import Logins, address_of
from granusense.web.problems import json_response


class LoginBody(Section):
    name: str = Field(max_length=64)
    password: str = Field(max_length=passwords.LONGEST, json_schema_extra={"format": "password"})


class CallerAnswer(BaseModel):
    name: str | None = Field(description="Null without a login.")
    role: Role | None
    is_token: bool


def session_routes(http: HttpSection, database: Database, callers: Callers, logins: Logins) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["access"])
    seconds = http.session_hours * 3600

    @router.post("/login", response_model=CallerAnswer)
    async def login(request: Request, body: LoginBody) -> Response:
        """Sets the session cookie."""
        address = address_of(request)
        try:
            user = await logins.check(request, body.name.lower(), body.password)
            secret = await database.write(credentials.open_session, user, seconds, address) if user else None
        except StoreUnavailableError:
            raise store_down() from None
        if not user or not secret:
            raise login_needed("the name or the password is wrong")
        response = json_response(Caller(user.name, Role(user.role), is_token=False))
        secure = request.scope["scheme"] == "https"
        response.set_cookie(
            cookie_name(request), secret, int(seconds) + 1, secure=secure, httponly=True, samesite="strict"
        )
        return response

    @router.post("/logout", status_code=204)
    async def logout(request: Request, caller: Viewer) -> Response:
        credential = credential_of(request)
        if credential is None or caller.is_token:
            raise HTTPException(409, "a token has no session; end it with `granusense token revoke`")
        await database.write(credentials.close_session, caller.name, credential.digest)
        callers.forget(credential)
        response = Response(status_code=204)
        response.delete_cookie(cookie_name(request))
        return response

    @router.get("/whoami", response_model=CallerAnswer)
    async def whoami(request: Request) -> Response:
        return json_response(await callers.reader(request) or {"name": None, "role": None, "is_token": False})

    return router
