"""The errors that users are meant to read."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something that the user can put right. The message is one sentence that names the cause."""


class NotFoundError(InputError):
    """An ID, point or record that the project does not hold."""


class ConflictError(InputError):
    """A change that does not fit what has been done since the person last looked."""


class ForbiddenError(InputError):
    """Something that the person's role does not allow."""


class SourceError(InputError):
    """A source that cannot be read just now. What has been read of it is worth keeping."""


class EmptyError(InputError):
    """A volume with no tissue, or with no segment."""


class StorageError(InputError):
    """The project's own files cannot be read or written."""


@contextmanager
def storing(what: str) -> Iterator[None]:
    """tensorstore reports a full disk as a ValueError."""
    try:
        yield
    except ValueError as error:
        if not (code := re.search(r"os_error_code='(\d+)'", str(error))):
            raise
        raise StorageError(f"{what} could not be written: {os.strerror(int(code[1])).lower()}.") from error


def first_line(error: BaseException | None) -> str:
    """Of a library's message, for the middle of a sentence."""
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".")
