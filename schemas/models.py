"""Makes the pydantic model of each request from its event class, and the JSON Schema of them all.

After a change to an input, run `python -m schedlog.schemas.models > schemas/requests.schema.json`.
"""

import json
from functools import reduce
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema

from .events import Input
from .requests import INPUT_TYPES, request_fields


def request_model(input_type: type[Input]) -> type[BaseModel]:
    """Returns the model of one type of request. An optional field may be null, which is the same as leaving it out."""
    name: Any = input_type.__name__
    fields: dict[str, Any] = {"type": (Literal[name], ...)}
    for field in request_fields(input_type).values():
        fields[field.name] = (field.type, ...) if field.required else (field.type | None, field.default)
    fields["at"] = (Any, Field(None, description="The time in a scenario. A live writer ignores it."))
    return create_model(name, __config__=ConfigDict(extra="forbid", strict=True), __doc__=input_type.__doc__, **fields)


def json_schema() -> dict[str, Any]:
    """Returns the JSON Schema that is published as requests.schema.json."""
    models: list[Any] = [request_model(input_type) for input_type in INPUT_TYPES.values()]
    any_request = reduce(lambda union, model: union | model, models)
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": "A schedlog request",
        "description": "Names are spelled as the docs spell them, though the writer ignores their case. The writer "
        "also checks the size of a request, that an amount is a whole number of units, and that a time is ISO 8601.",
        **TypeAdapter[Any](any_request).json_schema(),
    }


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
