"""Encodes answers as JSON, and limits their size."""

from typing import Any, Final, cast

import msgspec
from fastapi import Response

MAX_REPLY_BYTES: Final = 700_000  # A view asks for one long list, and its other parts are small.
_LONGEST_MESSAGE: Final = 5_000

_encode: Final = msgspec.json.Encoder(decimal_format="number").encode


def reply(value: object, status: int = 200) -> Response:
    """Encodes a value. A list of `rows` is halved until it fits, and the page asks for the rest later."""
    body = _encode(value)
    while len(body) > MAX_REPLY_BYTES:
        whole = cast(dict[str, Any], value) if isinstance(value, dict) else {}
        if len(rows := whole.get("rows", ())) <= 1:
            return refusal("This is too large for the page. The command line shows it whole.", 413)
        value = {**whole, "rows": rows[: len(rows) // 2], "more": True}
        body = _encode(value)
    return Response(body, status, media_type="application/json")


def refusal(message: str, status: int) -> Response:
    return reply({"error": message[:_LONGEST_MESSAGE]}, status)
