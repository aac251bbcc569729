"""The routes."""

import time
from collections.abc import Awaitable, Callable, Mapping

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from oczy.core.errors import OczyError, cause
from oczy.serving.access import Access, read_body
from oczy.serving.bodies import LEARNING, MODELS, Chat, Feedback, Json, parse
from oczy.serving.errors import ApiError, as_api_error
from oczy.serving.memory import memory_routes
from oczy.serving.service import Service

Completions = Callable[[Chat, Json, Request], Awaitable[Response]]
"""Answers a chat, which is also given as the client sent it."""


def create_app(service: Service, completions: Completions, access: Access) -> ASGIApp:
    async def allowed(request: Request) -> None:
        access.check(request)

    # Its API pages would load from a CDN, and a redirect would turn `DELETE /memory/` into `DELETE /memory`.
    app = FastAPI(openapi_url=None, redirect_slashes=False, dependencies=[Depends(allowed)])
    app.include_router(_openai_routes(service, completions, access), prefix="/v1")
    app.include_router(_feedback_routes(service), prefix="/v1")
    app.include_router(memory_routes(service, access), prefix="/v1")
    refused = (ApiError, HTTPException, RequestValidationError, ClientDisconnect, OczyError, OSError)
    for kind in (*refused, Exception):
        app.add_exception_handler(kind, _refuse)
    if not access.origins:
        return app
    return CORSMiddleware(  # around the whole app, so that a page can read any error too
        app,
        allow_origins=access.origins,
        allow_methods=("GET", "POST", "DELETE"),
        allow_headers=["*"],
        expose_headers=["*"],
        allow_private_network=True,
    )


def _openai_routes(service: Service, completions: Completions, access: Access) -> APIRouter:
    routes, started = APIRouter(), int(time.time())
    # With the upstream's own name for its model, a client needs no change but its base URL.
    names = {service.upstream_model or LEARNING: LEARNING} | {name: name for name in MODELS}

    @routes.get("/models")
    async def models() -> Json:
        return {"object": "list", "data": [await model(name) for name in MODELS]}

    @routes.get("/models/{name:path}")
    async def model(name: str) -> Json:
        _served_as(name, names)
        return {"id": name, "object": "model", "created": started, "owned_by": "oczy"}

    @routes.post("/chat/completions")
    async def complete(request: Request) -> Response:
        chat = parse(Chat, content := await read_body(request, service.body_bytes))
        chat.model = _served_as(chat.model, names)
        chat.user = access.user(request, chat.user or chat.safety_identifier)
        return await completions(chat, content, request)

    return routes


def _served_as(name: str, names: Mapping[str, str]) -> str:
    if name not in names:
        message = f"there is no model {name!r:.80}; choose from {', '.join(MODELS)}"
        raise ApiError(404, message, param="model", code="model_not_found")
    return names[name]


def _feedback_routes(service: Service) -> APIRouter:
    routes = APIRouter()

    @routes.post("/feedback")
    async def feedback(request: Request) -> Json:
        given = parse(Feedback, await read_body(request, service.body_bytes))
        id, *others = await service.on_scribe(service.journal.known_as, given.id)
        if others:
            message = f"the upstream server gave {given.id!r:.80} to several completions; send their oczy.id"
            raise ApiError(409, message, param="id")
        turn_id = await service.on_scribe(service.journal.label, id, given.outcome)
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
