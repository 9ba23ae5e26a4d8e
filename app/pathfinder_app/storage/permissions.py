"""File modes of the files that hold secrets: password hashes, the database URL and the owner's token."""

import stat
from contextlib import suppress
from pathlib import Path

PRIVATE_MODE = 0o600


def restrict_permissions(path: Path) -> None:
    """Remove all access to `path` for other users, and for its group unless the group has write access.

    Write access for the group marks a project that several Unix accounts share. A missing file is skipped, and so is
    one whose mode cannot be changed: another user's, or one on a file system that is read-only or has no modes.
    """
    with suppress(OSError):
        mode = stat.S_IMODE(path.stat().st_mode)
        excess_bits = stat.S_IRWXO if mode & stat.S_IWGRP else stat.S_IRWXO | stat.S_IRWXG
        if mode & excess_bits:
            path.chmod(mode & ~excess_bits)
