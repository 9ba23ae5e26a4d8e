"""Accounts, assignments, checks, versions and jobs."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

from pathfinder_app.api.requests import Body, Scope
from pathfinder_app.api.values import Name, Password, Point, Probability
from pathfinder_app.names import Export, JobState, Purpose, Role, State, Trainable

FolderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=60)]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class Account:
    name: str
    role: Role


class Credentials(Body):
    name: Name
    password: Password


class SignIn(BaseModel):
    token: str = Field(description="To send as a bearer token.")


class NewAccount(Credentials):
    role: Role = Role.PROOFREADER


class AccountChange(Body):
    role: Role | None = None
    password: Password | None = None


class PasswordChange(Body):
    old: Password
    new: Password


class NewAssignment(Body):
    name: Name
    scope: Scope


class Assignment(NewAssignment):
    id: int


class Draw(Body):
    purpose: Purpose
    count: int = Field(default=50, ge=1, le=1000)
    least_probability: Probability = Field(default=0, description="For the automatic result.")


class NewVersion(Body):
    name: Name


@dataclass(frozen=True)
class Version:
    name: str
    revision: int
    author: str
    time: str = field(default_factory=now)
    id: int = 0


class PrecomputeRequest(Body):
    models: FolderName | None = Field(default=None, description="A folder in PROJECT/models.")


class LearnRequest(Body):
    minutes: float = Field(default=20, ge=0.01, le=10_000)


class TrainRequest(LearnRequest):
    network: Trainable
    models: FolderName = Field(description="The folder in PROJECT/models that gets the result.")
    volumes: list[str] = Field(default=[], max_length=100, description="Files in PROJECT/training.")
    box_xyz: tuple[Point, Point] | None = Field(default=None, description="A region that is proofread throughout.")


class ExportRequest(Body):
    what: Export
    format: Literal["csv", "parquet", "h5", "npy", "tif", "zarr", "precomputed"] | None = Field(
        default=None, description="For a table or a volume. They are CSV and HDF5 by default."
    )
    state: State = State.PROOFREAD
    version: Name | None = None


@dataclass(frozen=True)
class Job:
    title: str
    author: str
    started: str
    state: JobState
    message: str
    share: float  # Of its present step.
    id: int = 0


class Jobs(BaseModel):
    jobs: list[Job] = Field(description="Newest first.")
    models: list[str]
    volumes: list[str]
    exports: list[str] = Field(description="The zip files that export jobs have made, newest first.")
