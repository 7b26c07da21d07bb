"""Swagger UI from an installed package, as a plant's network has no way to a CDN."""

from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse

_FOLDER = files("fastapi_offline") / "static"
# Named here, because Windows takes media types from a registry that often has them wrong.
_TYPES = {"swagger-ui-bundle.js": "text/javascript", "swagger-ui.css": "text/css", "favicon.png": "image/png"}
_POLICY = "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'none'"


def docs_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/docs")
    async def page() -> Response:
        response = get_swagger_ui_html(
            title="granusense API",
            openapi_url="openapi.json",
            swagger_js_url="docs/swagger-ui-bundle.js",
            swagger_css_url="docs/swagger-ui.css",
            swagger_favicon_url="docs/favicon.png",
            swagger_ui_parameters={"validatorUrl": None},
        )
        response.headers["content-security-policy"] = _POLICY
        return response

    @router.get("/docs/{file}")
    async def asset(file: str) -> Response:
        if file not in _TYPES:
            raise HTTPException(404, "the API page has no such file")
        return FileResponse(str(_FOLDER / file), media_type=_TYPES[file])

    return router
