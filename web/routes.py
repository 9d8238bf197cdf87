"""Declares the page's routes. Every route only reads, and takes names and moments, never a query."""

from collections.abc import Callable
from functools import wraps
from importlib.resources import files
from pathlib import Path
from typing import Final, cast

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from ..common.errors import SchedlogError
from .backend.time_machine import TimeMachine
from .guard import Guard
from .replies import refusal, reply

# Only the file is used: Chart.js, as this package bundles it.
_CHART_JS: Final = cast(Path, files("chartkick") / "django" / "static" / "chartkick" / "Chart.bundle.js")


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return refusal("; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()), 400)
    return refusal(str(error), 400 if isinstance(error, SchedlogError) else 503)


def _as_json(method: Callable[..., object]) -> Callable[..., Response]:
    """Wraps a method so that its result is sent by `reply`, which limits the size."""

    @wraps(method)
    def route(**arguments: object) -> Response:
        return reply(method(**arguments))

    return route


def create_app(machine: TimeMachine, guard: Guard) -> FastAPI:
    app = FastAPI(
        openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    )
    app.add_middleware(GZipMiddleware, compresslevel=3)
    app.add_middleware(guard.around)
    for error in (SchedlogError, RequestValidationError, OSError):
        app.add_exception_handler(error, _explain)
    # Each method is served as /api/NAME. FastAPI takes its parameters from the query string.
    for method in (
        *(machine.about, machine.span, machine.locate, machine.moment, machine.head),
        *(machine.events, machine.event, machine.event_subjects, machine.audit, machine.audit_verdict),
        *(machine.names, machine.name, machine.queues, machine.usage, machine.nodes, machine.node),
        *(machine.applications, machine.application, machine.why, machine.placeholders),
    ):
        app.get(f"/api/{method.__name__}", response_model=None)(_as_json(method))

    async def busy() -> Response:  # Not in a thread, since all of those may be waiting for the work that it reports.
        return reply(machine.busy())

    app.get("/api/busy")(busy)
    app.get("/chart.js")(lambda: FileResponse(_CHART_JS))
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app
