"""The routes."""

import asyncio
import time
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from oczy.core.errors import OczyError, cause
from oczy.serving.access import check_access, read_body
from oczy.serving.bodies import MODELS, Feedback, parse, parse_chat, require_model
from oczy.serving.completions import complete
from oczy.serving.errors import ApiError, as_api_error
from oczy.serving.memory import memory_routes
from oczy.serving.service import Service

Json = dict[str, Any]


def create_app(service: Service, api_key: str | None) -> FastAPI:
    async def allowed(request: Request) -> None:
        check_access(request, api_key)

    # Its API pages would load from a CDN, and a redirect would turn `DELETE /memory/` into `DELETE /memory`.
    app = FastAPI(openapi_url=None, redirect_slashes=False, dependencies=[Depends(allowed)])
    app.include_router(_openai_routes(service), prefix="/v1")
    app.include_router(_feedback_routes(service), prefix="/v1")
    app.include_router(memory_routes(service), prefix="/v1")
    refused = (ApiError, HTTPException, RequestValidationError, ClientDisconnect, OczyError, OSError)
    for kind in (*refused, Exception):
        app.add_exception_handler(kind, _refuse)
    return app


def _openai_routes(service: Service) -> APIRouter:
    routes, started = APIRouter(), int(time.time())

    @routes.get("/models")
    async def models() -> Json:
        return {"object": "list", "data": [await model(name) for name in MODELS]}

    @routes.get("/models/{name}")
    async def model(name: str) -> Json:
        require_model(name)
        return {"id": name, "object": "model", "created": started, "owned_by": "oczy"}

    @routes.post("/chat/completions")
    async def completions(request: Request) -> Response:
        chat = parse_chat(await read_body(request, service.settings.body_bytes))
        return await complete(service, chat, request)

    return routes


def _feedback_routes(service: Service) -> APIRouter:
    routes = APIRouter()

    @routes.post("/feedback")
    async def feedback(request: Request) -> Json:
        given = parse(Feedback, await read_body(request, service.settings.body_bytes))
        turn_id = await asyncio.to_thread(service.journal.label, given.id, given.outcome)
        if turn_id is None:
            raise ApiError(404, f"no logged turn is the completion {given.id!r:.80}", param="id")
        return {"id": given.id, "object": "feedback", "turn_id": turn_id, "outcome": given.outcome}

    return routes


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = ApiError(error.status_code, f"{request.method} {request.url.path}: {error.detail}")
    elif isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        error = ApiError(400, f"{problem['loc'][-1]}: {cause(problem)}", param=problem["loc"][-1])
    elif isinstance(error, ClientDisconnect):
        error = ApiError(400, "the body was cut short")
    refusal = as_api_error(error)
    return JSONResponse(refusal.body, refusal.status, {"Retry-After": "1"} if refusal.status == 429 else None)
