"""Turns the failures that a caller can act on into replies."""

import logging

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy.exc import DatabaseError, DataError

from pathfinder_engine.core.errors import (
    ConflictError,
    ForbiddenError,
    InputError,
    NotFoundError,
    StorageError,
    first_line,
)

EXPLAINED = (InputError, RequestValidationError, DatabaseError, OSError)
_STATUSES: dict[type, int] = {ForbiddenError: 403, NotFoundError: 404, ConflictError: 409, StorageError: 503}


def explain(_: object, error: Exception) -> JSONResponse:
    """Each is `{"detail": one sentence}`."""
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        place, reason = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ").rstrip(".")
        return JSONResponse({"detail": f"{place}: {reason}."}, 422)
    if isinstance(error, DataError):
        return JSONResponse({"detail": f"The database cannot hold that: {first_line(error.orig)}."}, 422)
    if isinstance(error, DatabaseError):
        outcome = "That may not have been saved" if error.connection_invalidated else "Nothing was saved"
        return JSONResponse({"detail": f"{outcome}, because the database reports: {first_line(error.orig)}."}, 503)
    if isinstance(error, OSError):
        logging.getLogger(__name__).warning("%s", error)
        return JSONResponse({"detail": f"Nothing was saved, because the disk reports: {error.strerror}."}, 503)
    return JSONResponse({"detail": str(error)}, _STATUSES.get(type(error), 400))
