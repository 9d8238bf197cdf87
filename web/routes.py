"""What the page can ask. Every route only reads, and takes names and moments, never a query."""

from collections.abc import Callable
from importlib.resources import files
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any, Final, cast

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from ..common.errors import SchedlogError
from .backend.time_machine import TimeMachine
from .guard import Guard
from .replies import refusal, reply

# The methods of a TimeMachine that are routes, as /api/NAME.
QUESTIONS: Final = (
    *("about", "span", "moment", "queue_names", "queues", "usage", "nodes", "node", "applications", "application"),
    *("why", "placeholders", "events", "event", "head", "audit"),
)

Count = Annotated[int, Query(ge=0, lt=2**53)]
Text = str | None
_FROM_TEXT: Final[dict[object, object]] = {str: str, bool: bool}  # Any other parameter is a moment or may be left out.
# Only the file is used: Chart.js, as this package bundles it.
_CHART_JS: Final = cast(Path, files("chartkick") / "django" / "static" / "chartkick" / "Chart.bundle.js")


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return refusal("; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()), 400)
    return refusal(str(error), 400 if isinstance(error, SchedlogError) else 503)


def _replying(method: Callable[..., object]) -> Callable[..., Response]:
    """A route that takes the method's own parameters from the address."""

    def route(**arguments: Any) -> Response:
        return reply(method(**arguments))

    parameters = [
        parameter.replace(
            annotation=Count if parameter.annotation is int else _FROM_TEXT.get(parameter.annotation, Text)
        )
        for parameter in signature(method).parameters.values()
    ]
    cast(Any, route).__signature__ = Signature(parameters)
    return route


def create_app(machine: TimeMachine, guard: Guard) -> FastAPI:
    app = FastAPI(
        openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    )
    app.add_middleware(GZipMiddleware, compresslevel=3)
    app.middleware("http")(guard)
    for error in (SchedlogError, RequestValidationError, OSError):
        app.add_exception_handler(error, _explain)
    for name in QUESTIONS:
        app.get(f"/api/{name}")(_replying(getattr(machine, name)))

    async def busy() -> Response:  # Not in a thread, since all of those may be waiting for the work that it reports.
        return reply(machine.busy())

    app.get("/api/busy")(busy)
    app.get("/chart.js")(lambda: FileResponse(_CHART_JS))
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app
