"""Neurons, items, edits and traces, as the server describes them."""

from typing import Literal

from pydantic import BaseModel, Field

from pathfinder_app.api.values import Id, Point
from pathfinder_app.names import Action, Decision, Queue, Reason, Risk, Status, TraceState
from pathfinder_engine.core.proposal import Evidence, Kind

Outcome = Literal["open", "accept", "reject", "unsure", "joined", "parted", "mended", "dropped"]
_SEGMENTATION = "The name of the supervoxels' source under /data, which changes with each cut."


class Neuron(BaseModel):
    neuron_id: Id
    supervoxels: list[Id]


class ShownNeuron(Neuron):
    mesh_id: Id


class Selection(BaseModel):
    supervoxel: Id
    point_xyz: Point
    volume_um3: float
    neuron: ShownNeuron
    revision: int


class Item(BaseModel):
    key: str
    kind: Kind
    supervoxels: list[Id]
    points_xyz: list[Point]
    probability: float | None
    evidence: Evidence
    source: str
    status: Outcome
    trace_id: int | None = Field(description="The trace that found it, if one did.")


class ItemDetail(Item):
    neurons: list[ShownNeuron] = Field(description="One for each supervoxel.")
    partners: list[Item] = Field(description="The candidate merges at a split suspect's ending, best first.")
    partner: ShownNeuron | None = Field(description="The other neuron of the best of them.")
    joined_mesh_id: Id | None = Field(description="For a merge, the mesh that accepting it would give.")
    warnings: dict[Risk, str]
    holder: str | None = Field(description="Who else has it open.")
    revision: int


class Note(BaseModel):
    edit_id: int
    author: str
    time: str
    point_xyz: Point
    neuron_id: Id | None = Field(description="Today's; null on the background.")
    text: str
    tags: list[str]


class Edit(BaseModel):
    edit_id: int
    action: Action
    author: str
    time: str
    item: Item | None
    point_xyz: Point | None
    text: str | None = Field(description="A note's, or a status.")
    reason: Reason | None
    links: int = Field(description="How many it adds,")
    severs: int = Field(description="and how many it takes out.")
    pieces: list[Id] = Field(description="The two supervoxels that a cut has made.")
    undoes: int | None
    redoes: int | None
    withdraws: int = Field(description="How many edits it takes back.")
    skipped_edits: list[int] = Field(description="For the undo of a rollback, the edits that it could not restore.")
    undone: bool


class Ancestor(BaseModel):
    neuron_id: Id
    supervoxels: int


class Event(Edit):
    """An edit in a neuron's history."""

    before: list[Ancestor] = Field(description="The neurons that it ended,")
    after: list[Ancestor] = Field(description="and those that it made.")


class Standing(BaseModel):
    status: Status
    author: str
    time: str
    is_outdated: bool = Field(description="The neuron has been edited since.")


class NeuronRecord(BaseModel):
    neuron_id: Id
    standing: Standing | None
    somas: int
    notes: list[Note]
    history: list[Event] = Field(description="Newest first.")
    edits: int


class SplitPreview(BaseModel):
    seeds_xyz: list[list[Point]]
    strays: list[list[bool]] = Field(description="For each seed, whether it is off the neuron.")
    sides: list[ShownNeuron] = Field(description="Empty until both colours have a seed on the neuron.")
    severed_xyz: list[tuple[Point, Point]] = Field(description="The links that would be taken out.")
    cut: Id | None = Field(description="The supervoxel that would be cut. Its pieces' IDs are provisional.")
    seam_xyz: Point | None
    segmentation: str = Field(description=_SEGMENTATION)
    revision: int


class Crossing(BaseModel):
    supervoxels: tuple[Id, Id]
    points_xyz: tuple[Point, Point]
    probability: float | None
    edit_id: int
    action: Action
    author: str


class Path(BaseModel):
    points_xyz: list[Point]
    length_nm: float
    links: list[Crossing]


class Count(BaseModel):
    open: int
    total: int


class Suitability(BaseModel):
    """How the models have fared against the latest answers on their merges."""

    answers: int
    overruled: int = Field(description="Likely merges that were rejected, and unlikely ones that were accepted.")
    expected: float = Field(description="How many of those the models' own probabilities allow for.")
    is_poor: bool = Field(description="The models do not suit this data.")


class Progress(BaseModel):
    revision: int
    segmentation: str = Field(description=_SEGMENTATION)
    precomputed: bool
    has_skeletons: bool = Field(description="Suspects need them. They are lost if the cache is deleted.")
    queues: dict[Queue, Count]
    suitability: Suitability
    decisions: dict[Decision, int]
    last_edit: Edit | None = Field(description="The caller's latest edit that has not been undone.")
    last_undone: Edit | None = Field(description="What the caller would redo next.")


class QueuePage(BaseModel):
    items: list[Item]
    progress: Progress


class Surroundings(BaseModel):
    neurons: list[list[Id]] = Field(description="The nearby supervoxels of each joined neuron, its ID first.")
    items: dict[Queue, list[Item]]
    notes: list[Note]
    segmentation: str = Field(description=_SEGMENTATION)


class TraceLink(Item):
    followed: bool = Field(description="False for a doubtful link.")
    after: Id | None = Field(description="The second supervoxel of the link that it hangs from; null at the seed.")


class TraceSummary(BaseModel):
    trace_id: int
    seed: Id
    author: str
    state: TraceState
    message: str
    verified: int


class Trace(TraceSummary):
    links: list[TraceLink]
    acceptable: int = Field(description="How many links accepting all would accept.")
    neurons: dict[str, ShownNeuron] = Field(description="Today's neuron for the seed and each supervoxel found.")
    revision: int
