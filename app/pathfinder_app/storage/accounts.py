"""People, their roles and their sign-ins. Neither a password nor a token is stored, only its hash."""

import hashlib
import secrets
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from pathfinder_app.api.team import Account, now
from pathfinder_app.names import BATCH, IMPORTER, OWNER, Role
from pathfinder_app.storage.tables import accounts, sign_ins
from pathfinder_engine.core.errors import ConflictError, InputError, NotFoundError

SIGN_IN_LIFE = timedelta(days=30)
LONGEST_NAME = 60
PASSWORD_LENGTHS = range(8, 201)

_HASHER = PasswordHasher()


def _token_hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _password_hash(password: str) -> str:
    if len(password) not in PASSWORD_LENGTHS:
        raise InputError(f"A password needs {PASSWORD_LENGTHS[0]} to {PASSWORD_LENGTHS[-1]} characters.")
    return _HASHER.hash(password)


class Accounts:
    """Names match in any letter case."""

    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def all(self) -> list[Account]:
        return [Account(row.name, Role(row.role)) for row in self._rows()]

    def get(self, name: str) -> Account:
        if row := self._find(name):
            return Account(row.name, Role(row.role))
        raise NotFoundError(f"There is no account {name[:LONGEST_NAME]!r}.")

    def add(self, name: str, role: Role, password: str) -> Account:
        name = name.strip()
        if not (0 < len(name) <= LONGEST_NAME and name.isprintable() and name.strip(".")):
            raise InputError(f"A name needs 1 to {LONGEST_NAME} printable characters.")
        if name.casefold() in (OWNER, BATCH, IMPORTER) or self._find(name):
            raise ConflictError(f"The name {name!r} is taken.")
        self._write(accounts.insert().values(name=name, role=role, password_hash=_password_hash(password)))
        return Account(name, role)

    def change(self, name: str, role: Role | None = None, password: str | None = None) -> Account:
        """A new password signs the person out everywhere."""
        account = self.get(name)
        updating = accounts.update().where(accounts.c.name == account.name).values(role=role or account.role)
        if password is None:
            self._write(updating)
        else:
            signing_out = sign_ins.delete().where(sign_ins.c.name == account.name)
            self._write(updating.values(password_hash=_password_hash(password)), signing_out)
        return self.get(name)

    def remove(self, name: str) -> None:
        """The person's edits stay."""
        name = self.get(name).name
        self._write(*(table.delete().where(table.c.name == name) for table in (sign_ins, accounts)))

    def sign_in(self, name: str, password: str) -> str | None:
        """A new token, or None. An unknown name takes as long as a wrong password."""
        if not (row := self._find(name)):
            _HASHER.hash(password)
            return None
        try:
            _HASHER.verify(row.password_hash, password)
        except VerificationError:
            return None
        token, expires = secrets.token_urlsafe(24), (datetime.now(UTC) + SIGN_IN_LIFE).isoformat()
        self._write(
            sign_ins.delete().where(sign_ins.c.expires < now()),
            sign_ins.insert().values(token_hash=_token_hash(token), name=row.name, expires=expires),
        )
        return token

    def sign_out(self, token: str) -> None:
        self._write(sign_ins.delete().where(sign_ins.c.token_hash == _token_hash(token)))

    def holder_of(self, token: str) -> Account | None:
        is_theirs = (sign_ins.c.name == accounts.c.name, sign_ins.c.token_hash == _token_hash(token))
        with self._database.begin() as connection:
            row = connection.execute(accounts.select().where(*is_theirs, sign_ins.c.expires > now())).first()
        return Account(row.name, Role(row.role)) if row else None

    def _rows(self) -> list[Any]:
        with self._database.begin() as connection:
            return list(connection.execute(accounts.select().order_by(accounts.c.name)))

    def _find(self, name: str) -> Any:
        return next((row for row in self._rows() if row.name.casefold() == name.strip().casefold()), None)

    def _write(self, *statements: sa.Executable) -> None:
        with self._database.begin() as connection:
            for statement in statements:
                connection.execute(statement)
