"""The fixed words of commands and the API. They live apart so that `--help` imports nothing heavy."""

from enum import StrEnum

OWNER = "owner"  # Whoever has the server's token.
BATCH = "batch"  # The author of traces made by command.
IMPORTER = "import"  # The author of an imported agglomeration, and the source of imported proposals.
DEFAULT_SITE_URL = "http://127.0.0.1:9000"  # Where a static export is expected to be served.


class State(StrEnum):
    BASE = "base"  # The supervoxels.
    AUTO = "auto"  # The pipeline's automatic result.
    PROOFREAD = "proofread"  # Base, and what people have accepted.


class Export(StrEnum):
    MAPPING = "mapping"
    CANDIDATES = "candidates"
    DECISIONS = "decisions"
    NOTES = "notes"
    POINTS = "points"
    CAVE = "cave"
    LABELS = "labels"
    IMAGE = "image"
    SWC = "swc"
    NML = "nml"
    OBJ = "obj"
    PLY = "ply"
    NEUROGLANCER = "neuroglancer"


TABLE_EXPORTS = (Export.MAPPING, Export.CANDIDATES, Export.DECISIONS, Export.NOTES, Export.POINTS, Export.CAVE)


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class Trainable(StrEnum):
    TRUNK = "trunk"
    SEMANTIC = "semantic"
    FFN = "ffn"
    SENSE = "sense"
    SHAPE = "shape"
    RANKER = "ranker"
    SAM2 = "sam2"
    ALL = "all"  # Fine-tunes those that precompute and tracing use, and keeps only what gets better.


class Variant(StrEnum):
    """Ways to trace, for comparison. Those after the three recipes are ablations of the training-free mode."""

    DEFAULT = "default"
    TRAINING_FREE = "training-free"
    RECIPE = "recipe"
    RECIPE_SCALED = "recipe-scaled"
    RECIPE_ADAPTER = "recipe-adapter"
    STOCK = "stock"
    NO_PEC = "no-pec"
    NO_ASP = "no-asp"
    CENTRE_PROMPTS = "centre-prompts"
    FRAMES_3 = "frames-3"
    FRAMES_8 = "frames-8"


class Role(StrEnum):
    """Each may do all that those before it may."""

    VIEWER = "viewer"
    PROOFREADER = "proofreader"
    LEAD = "lead"

    def allows(self, needed: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(needed)


class Landmark(StrEnum):
    SOMAS = "somas"
    SYNAPSES = "synapses"


class Queue(StrEnum):
    MERGES = "merges"
    MERGERS = "mergers"
    SUSPECTS = "suspects"
    UNSURE = "unsure"
    CHECKS = "checks"  # Blind questions, for audits and double review.
    NEURON = "neuron"  # One neuron's flags and endings.


class Action(StrEnum):
    ACCEPT = "accept"
    REJECT = "reject"
    UNSURE = "unsure"
    ADOPT = "adopt"
    ACCEPT_TRACE = "accept-trace"
    SPLIT = "split"
    NOTE = "note"
    STATUS = "status"
    CHECK = "check"
    UNDO = "undo"
    REDO = "redo"
    ROLLBACK = "rollback"


class Decision(StrEnum):
    ACCEPT = "accept"
    REJECT = "reject"
    UNSURE = "unsure"


class Reason(StrEnum):
    """Why an ending needs no more work."""

    TRUE_ENDING = "true-ending"
    VOLUME_EXIT = "volume-exit"
    IMAGE_DEFECT = "image-defect"


class Status(StrEnum):
    """How far a neuron has been proofread."""

    IN_PROGRESS = "in-progress"
    NEEDS_REVIEW = "needs-review"
    COMPLETE = "complete"
    NOT_A_NEURON = "not-a-neuron"


class Risk(StrEnum):
    """What a merge is warned of."""

    TWO_SOMAS = "two-somas"
    REJECTED = "rejected"
    SHAPE = "shape"


class Purpose(StrEnum):
    """What a sample of blind checks is drawn from."""

    DECISIONS = "decisions"  # People's answers on merges, for agreement.
    OPEN = "open"  # Open candidates, for the joins that are still missing.
    JOINED = "joined"  # Links that stand, for those that are wrong.
    AUTOMATIC = "automatic"  # Merges that an adoption would make, for their precision.


class TraceState(StrEnum):
    LOADING = "loading"
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"
    FAILED = "failed"


class JobState(StrEnum):
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"
    FAILED = "failed"
