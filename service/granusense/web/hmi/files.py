"""Serves the screen's files. They hold no plant data, and load without a login so that one can log in."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

STATIC = Path(__file__).with_name("static")
# Named here because Windows takes them from its registry, which often has scripts as plain text.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "content-security-policy": (
        "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",  # or an upgrade would mix old and new modules
}


def file_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    files = {p.relative_to(STATIC).as_posix(): p for p in STATIC.rglob("*") if p.suffix in MEDIA_TYPES}

    @router.get("/hmi/{file:path}")
    async def asset(file: str) -> FileResponse:
        if file not in files:
            raise HTTPException(404, "the screen has no such file")
        return FileResponse(files[file], headers=HEADERS, media_type=MEDIA_TYPES[files[file].suffix])

    @router.get("/")
    async def page() -> FileResponse:
        return await asset("index.html")

    return router
