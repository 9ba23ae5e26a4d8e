"""The type and range of every stage's settings. Their values and meanings are in `configs/default.yaml`."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Share = Annotated[float, Field(ge=0, le=1)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Sides = tuple[PositiveInt, PositiveInt, PositiveInt]
VoxelSize = tuple[PositiveFloat, PositiveFloat, PositiveFloat]
Margins = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt]
ModelName = Annotated[str, Field(pattern=r"^\w[\w-]*$")]
Role = Literal["axon", "dendrite", "soma", "glia", "vessel", "myelin"]
# No agglomeration criterion may ask for less, so resegmentation gives up on a pair below it.
LEAST_AGREEMENT = 0.5


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class SkeletonSettings(Settings):
    radius_scale: NonNegativeFloat
    shortest_branch_nm: PositiveFloat


class MeshSettings(Settings):
    reduction_factor: NonNegativeInt
    largest_error_nm: NonNegativeFloat


class ClassSettings(Settings):
    source: str | None
    model: ModelName
    names: Annotated[tuple[str, ...], Field(min_length=2, max_length=255)]
    roles: dict[Role, tuple[str, ...]]

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if len({name.casefold() for name in self.names}) < len(self.names):
            raise ValueError("two classes have the same name")
        return self

    def numbers(self, *roles: Role) -> list[int]:
        """The classes that play any of these roles, as a class volume numbers them."""
        playing = {name.casefold() for role in roles for name in self.roles[role]}
        return [number for number, name in enumerate(self.names, 1) if name.casefold() in playing]


class SegmentationSettings(Settings):
    method: Literal["ffn", "watershed"]
    window: Sides
    overlap: Sides
    smallest_voxels: PositiveInt
    fill_voxels: NonNegativeInt
    smallest_glia_voxels: PositiveInt
    watershed_seed_affinity: Probability


class FloodSettings(Settings):
    segment_threshold: Probability
    bias_above_share: Share | None
    seed_clearance: Margins
    to_the_faces: bool
    objects_per_window: PositiveInt
    windows_per_batch: PositiveInt
    float32: bool


class FfnSettings(Settings):
    model: ModelName
    checkpoints: PositiveInt
    both_seed_orders: bool
    flood: FloodSettings


class ResegmentationSettings(Settings):
    least_affinity: Share
    widest_gap_nm: NonNegativeFloat
    analysis_radius_nm: PositiveFloat
    tries: PositiveInt
    retry_exclusion_nm: PositiveFloat
    recovery: Share
    batch_size: PositiveInt


class AgglomerationSettings(Settings):
    enabled: bool
    checkpoints: PositiveInt
    axons_only: bool
    resegmentation: ResegmentationSettings
    deleted_below: Share
    agreement_above: Annotated[float, Field(ge=LEAST_AGREEMENT, le=1)]
    certain_above: Annotated[float, Field(ge=LEAST_AGREEMENT, le=1)]


class TrimmingSettings(Settings):
    enabled: bool


class QuerySettings(Settings):
    places: Literal["contacts", "nodes"]
    tip_reach_nm: PositiveFloat | None
    likely_affinity: Share
    spacing_nm: PositiveFloat
    smallest_voxels: PositiveInt
    gap_overlap: Share
    best_partner_only: bool
    batch_size: PositiveInt


class SenseSettings(Settings):
    model: ModelName
    checkpoints: PositiveInt
    pooling: Literal["mean", "best"]
    queries: QuerySettings


class CandidateSettings(Settings):
    least_overlap: Share
    from_both_sides: bool
    smallest_voxels: NonNegativeInt
    shortest_cable_nm: NonNegativeFloat
    needs_tip_in_view: bool
    excluded_roles: tuple[Role, ...]
    axons_only_from_voxels: PositiveInt | None


class ShapeSettings(Settings):
    model: ModelName
    samples: PositiveInt
    rotations: PositiveInt
    batch_size: PositiveInt


class PairSettings(Settings):
    nodes_within_nm: NonNegativeFloat
    sense_above: Share
    shape_above: Share


class MergerSettings(Settings):
    shortest_cable_nm: NonNegativeFloat
    flag_below: Share
    deviation_below: Share
    fewest_nodes: PositiveInt
    alone_below: Share
    smallest_stray_um3: NonNegativeFloat
    least_probability: Share


class ArtefactSettings(Settings):
    smoothing_nm: PositiveFloat
    darker_than: Annotated[float, Field(ge=0, le=255)]
    brighter_than: Annotated[float, Field(ge=0, le=255)]
    least_step: NonNegativeFloat
    smallest_area_um2: PositiveFloat
    dilation_nm: NonNegativeFloat
    thickest_nm: PositiveFloat
    clearance_nm: PositiveFloat


class DustSettings(Settings):
    enabled: bool
    artefacts: ArtefactSettings
    reach_nm: PositiveFloat
    shape_above: Share


class SearchSettings(Settings):
    enabled: bool
    core_nm: PositiveFloat
    context_nm: PositiveFloat
    order: Annotated[int, Field(ge=3, le=6)]
    invalid_below: Share
    priority: Literal["sense", "shape"]
    most_subgraphs: PositiveInt

    @model_validator(mode="after")
    def _context_holds_core(self) -> Self:
        if self.context_nm < self.core_nm:
            raise ValueError("the context must be at least as large as the core")
        return self


class VerificationSettings(Settings):
    enabled: bool
    between: tuple[Share, Share]
    smallest_um3: NonNegativeFloat


class RankingSettings(Settings):
    enabled: bool
    ignored: tuple[Literal["sense", "shape"], ...]
    least_probability: Share
    crumb_um3: NonNegativeFloat
    join_above: Share


class SuspectSettings(Settings):
    face_margin_nm: NonNegativeFloat
    largest_margin_share: Share
    synapse_within_nm: PositiveFloat
    shortest_cable_nm: NonNegativeFloat


class Optimisation(Settings):
    batch_size: PositiveInt
    gpu_batch_size: PositiveInt
    accumulated_batches: PositiveInt = 1
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat = 0.05
    snapshots: PositiveInt = 1


class AdapterRecipe(Optimisation):
    rank: PositiveInt


class Recipe(Optimisation):
    """How one kind of network is trained. Each of `networks` is checked by that kind's spec."""

    networks: Annotated[tuple[dict[str, Any], ...], Field(min_length=1)]


class FfnRecipe(Recipe):
    moves: Literal["faces", "offsets"]
    most_steps: PositiveInt


class ShapeRecipe(Recipe):
    mistake_share: Share
    morphology_share: Share


class TrainingSettings(Settings):
    trunk: Recipe
    semantic: Recipe
    ffn: FfnRecipe
    sense: Recipe
    shape: ShapeRecipe
    ranker: Recipe
    sam2: AdapterRecipe


class PipelineSettings(Settings):
    skeletons: SkeletonSettings
    meshes: MeshSettings
    classes: ClassSettings
    segmentation: SegmentationSettings
    ffn: FfnSettings
    agglomeration: AgglomerationSettings
    trimming: TrimmingSettings
    sense: SenseSettings
    candidates: CandidateSettings
    shape: ShapeSettings
    pairs: PairSettings
    mergers: MergerSettings
    dust: DustSettings
    search: SearchSettings
    verification: VerificationSettings
    ranking: RankingSettings
    suspects: SuspectSettings
