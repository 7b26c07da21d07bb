"""The route to the audit trail."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from granusense.store import audit
from granusense.store.database import Database
from granusense.web.problems import json_response


class AuditRow(BaseModel):
    id: int
    time: str = Field(json_schema_extra={"format": "date-time"})
    who: str
    action: str
    subject: str
    old: Any
    new: Any
    reason: str | None
    hash: str


class AuditPage(BaseModel):
    items: list[AuditRow]
    next: str | None = Field(description="The cursor of the next page.")


def audit_routes(database: Database) -> APIRouter:
    router = APIRouter(prefix="/api/v1/audit", tags=["audit"])

    @router.get("", response_model=AuditPage)
    async def trail(
        cursor: Annotated[int, Query(ge=0, le=2**53, description="Rows after this id.")] = 0,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        who: str | None = None,
        action: str | None = None,
        subject: str | None = None,
        newest_first: bool = False,
    ) -> Response:
        """Oldest first, unless asked otherwise."""
        rows = await database.read(
            audit.page, cursor, limit + 1, newest_first, who=who, action=action, subject=subject
        )
        following = str(rows[limit - 1].id) if len(rows) > limit else None
        return json_response({"items": [row.as_json() for row in rows[:limit]], "next": following})

    return router
