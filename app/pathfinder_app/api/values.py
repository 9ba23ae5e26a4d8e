"""The small types that requests and replies are made of. IDs are strings, since JavaScript would round them."""

from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer, StringConstraints, WithJsonSchema

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.labels import LARGEST_ID, parse_id


def _exact_id(value: object) -> int:
    if type(value) is int and 0 <= value <= LARGEST_ID:
        return value
    try:
        return parse_id(str(value))
    except InputError as error:
        raise ValueError(str(error)) from error


Id = Annotated[
    int,
    BeforeValidator(_exact_id),
    PlainSerializer(str, return_type=str),
    WithJsonSchema({"type": "string", "pattern": "^[0-9]+$"}),
]
Coordinate = Annotated[float, Field(ge=-(2**31), le=2**31)]
Point = tuple[Coordinate, Coordinate, Coordinate]
Serial = Annotated[int, Field(ge=0, lt=2**63)]
Probability = Annotated[float, Field(ge=0, le=1)]
Key = Annotated[str, Field(max_length=200)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60)]
Password = Annotated[str, Field(max_length=1000)]
