"""The lead's figures."""

from pydantic import BaseModel, Field

from pathfinder_app.names import Action, Decision, Status

_Z = 1.96


class Rate(BaseModel):
    hits: int
    total: int
    low: float = Field(description="With `high`, Wilson's 95% interval.")
    high: float

    @classmethod
    def of(cls, hits: int, total: int) -> "Rate":
        centre, weight = hits + _Z**2 / 2, total + _Z**2
        spread = _Z * (hits * (total - hits) / max(total, 1) + _Z**2 / 4) ** 0.5
        return cls(
            hits=hits, total=total, low=max((centre - spread) / weight, 0), high=min((centre + spread) / weight, 1)
        )


class Hour(BaseModel):
    start: str
    decisions: int


class Person(BaseModel):
    name: str
    edits: int
    decisions: int
    per_hour: float = Field(description="Decisions for each hour of their batches.")
    accepted: Rate


class Batch(BaseModel):
    """One person's edits with no long pause between them, or one adoption or rollback."""

    author: str
    action: Action | None
    first_edit: int
    last_edit: int
    start: str
    hours: float
    edits: int
    accepted: Rate


class Dispute(BaseModel):
    item: str
    edit_id: int
    decision: Decision
    author: str
    checker: str


class Agreement(BaseModel):
    rate: Rate
    kappa: float | None = Field(description="Cohen's; null while chance alone would give full agreement.")
    disputes: list[Dispute]


class Estimate(BaseModel):
    """The errors are about `population` times `rate`."""

    population: int
    rate: Rate


class Dashboard(BaseModel):
    statuses: dict[Status, int]
    hours: list[Hour]
    by_probability: list[Rate] = Field(description="The accept rate in ten equal bins.")
    people: list[Person]
    batches: list[Batch]
    agreement: Agreement
    missing_joins: Estimate
    wrong_joins: Estimate


class Adoptable(BaseModel):
    links: int
    precision: Rate = Field(description="From blind checks of the automatic result.")
