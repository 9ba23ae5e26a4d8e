"""The type and range of the tracer's settings. Their values and meanings are in `configs/default.yaml`."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from pathfinder_engine.core.settings import ModelName, Probability, Settings, Share


class SearchSettings(Settings):
    radius_nm: PositiveFloat
    widest_gap_nm: NonNegativeFloat
    smallest_volume_nm3: NonNegativeFloat
    most_tips: PositiveInt
    dense_from_tips: PositiveInt
    most_tips_per_um: PositiveFloat


class PlanarSettings(Settings):
    enabled: bool
    prompts: Literal["geometric", "centre"]
    candidates_per_tip: PositiveInt
    widest_gap_nm: NonNegativeFloat
    trials: PositiveInt
    passes: PositiveInt
    high_overlap: Share
    low_overlap: Share

    @model_validator(mode="after")
    def _can_pass(self) -> Self:
        if self.passes > self.trials:
            raise ValueError("passes cannot exceed trials")
        return self


class AxialSettings(Settings):
    enabled: bool
    frames: Annotated[int, Field(ge=2)]
    step_nm: PositiveFloat
    crop_nm: PositiveFloat | None
    occupancy: Share
    precision: Share
    return_share: Share

    def stride(self, section_nm: float) -> int:
        """Sections from one frame to the next."""
        return max(round(self.step_nm / section_nm), 1)


class CautionSettings(Settings):
    score: Share
    ahead: NonNegativeFloat
    size: NonNegativeFloat


class EvidenceSettings(Settings):
    least_overlap: Share
    doubt_above: Probability
    accept_above: Share
    sure_above: Share
    look_ahead: PositiveInt
    dasv_weight: NonNegativeFloat


class TraceSettings(Settings):
    model: str
    adapter: ModelName | None
    input_px: Annotated[int, Field(ge=256, le=1024, multiple_of=256)]
    crop_nm: PositiveFloat
    cached_crops: NonNegativeInt
    training_free: bool
    routing: Literal["per_tip", "per_candidate"]
    guards: bool
    most_segments: PositiveInt
    most_seconds: PositiveFloat
    search: SearchSettings
    planar: PlanarSettings
    axial: AxialSettings
    caution: CautionSettings
    evidence: EvidenceSettings

    @property
    def finest_pixel_nm(self) -> float:
        """Finer pixels than this would only be averaged away on the way into the model."""
        return 2 * self.crop_nm / self.input_px
