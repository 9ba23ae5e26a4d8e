"""What callers send to look at neurons and to edit them."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from pathfinder_app.api.values import Coordinate, Id, Key, Name, Point, Probability, Serial
from pathfinder_app.names import Decision, Reason, Risk, Status
from pathfinder_engine.core.proposal import Kind

MOST_SEEDS = 100
MOST_LISTED = 5000


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Click(Body):
    point_xyz: Point
    neuron: Id | None = Field(default=None, description="For a point on a mesh: any supervoxel of its neuron.")


class Scope(Body):
    """Which items are meant."""

    kinds: list[Kind] = Field(default=[], description="All, if empty.")
    least_probability: Probability = 0
    most_probability: Probability = 1
    box_xyz: list[Coordinate] = Field(default=[], description="The low corner's x, y and z, then the high one's.")
    neuron: Id | None = Field(default=None, description="Any of its supervoxels.")

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        box = self.box_xyz
        if box and (len(box) != 6 or any(low >= high for low, high in zip(box[:3], box[3:], strict=True))):
            raise ValueError("A region is a low corner and a higher one, six numbers in all")
        if self.least_probability > self.most_probability:
            raise ValueError("The least probability is above the most")
        return self


class QueueQuery(Scope):
    limit: int = Field(default=50, ge=0, le=MOST_LISTED)


class NextRequest(Body):
    scope: Scope = Scope()
    skipped: list[Key] = Field(default=[], max_length=MOST_LISTED)
    preferred: list[Key] = Field(default=[], max_length=10, description="The first of these that is free is taken.")


class EditRequest(Body):
    idempotency_key: str | None = Field(default=None, min_length=1, max_length=200, description="For safe retries.")
    seen_revision: Serial | None = Field(default=None, description="Refuse if the neurons have changed since.")
    acknowledged: list[Risk] | None = Field(
        default=None, description="A merge with any other risk is refused. If absent, only `shape` is not checked."
    )


class Pair(Body):
    a: Id
    b: Id
    points_xyz: tuple[Point, Point] | None = Field(default=None, description="Where they join: a point in each.")


class MergeRequest(EditRequest, Pair):
    pass


class DecisionRequest(EditRequest):
    item: Key = Field(description="The item's key.")
    decision: Decision
    reason: Reason | None = Field(default=None, description="Why a rejected split suspect ends where it does.")
    trace_id: Serial | None = Field(default=None, description="The trace, if the item is one of its links.")


_Colour = Annotated[list[Click], Field(max_length=MOST_SEEDS)]


class Seeds(Body):
    seeds: tuple[_Colour, _Colour]


class SplitRequest(EditRequest, Seeds):
    flag: Key | None = Field(default=None, description="The key of a merger flag that this split answers.")


class PathRequest(Body):
    start: Click
    end: Click


class NoteRequest(EditRequest, Click):
    text: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] = ""
    tags: list[Name] = Field(default=[], max_length=20)


class StatusRequest(EditRequest):
    neuron: Id
    status: Status


class AdoptRequest(EditRequest):
    least_probability: Probability = 0
    crumbs_only: bool = Field(default=False, description="Attach only the pieces that are too small for the queue.")


class Work(Body):
    """One person's edits: all, or those between two IDs."""

    author: Name
    first_edit: Serial = 0
    last_edit: Serial | None = None


class RollbackRequest(EditRequest, Work):
    pass


class TraceRequest(Body):
    seed: Id | None = Field(default=None, description="A supervoxel. Without it, the one at the point is traced.")
    point_xyz: Point | None = Field(default=None, description="Tips nearest to this are searched first.")
    one_tip: bool = Field(default=False, description="Start only from the tip nearest to the point.")
    training_free: bool = Field(default=False, description="Leave out SENSE and SHAPE.")


class PrepareRequest(Body):
    seed: Id | None = Field(default=None, description="A supervoxel that may be traced next.")


class AcceptTraceRequest(EditRequest):
    items: list[Key] | None = Field(default=None, description="The links that were seen. Later ones stay open.")
