"""The ranker's network and its training: a small perceptron fitted by log loss, so its output is a probability."""

import numpy as np
import torch
from scipy.special import expit
from torch import nn
from torch.nn import functional

from pathfinder_engine.core.settings import Settings
from pathfinder_engine.core.table import Table, concatenate, take
from pathfinder_engine.learning.checkpoint import Network
from pathfinder_engine.learning.loop import BatchLoss, TrainingRun
from pathfinder_engine.ranker.evidence import FEATURE_COUNT, features, without

FEATURE_NOISE = 0.2
FULL_WEIGHT_NM3 = 2e7
# Training often hides a stage, so that one ranker stays calibrated with whichever of them have run.
HIDDEN_SHARES = {
    (): 0.35,
    ("dasv",): 0.45,
    ("dasv", "shape"): 0.1,
    ("dasv", "sense"): 0.05,
    ("dasv", "sense", "shape"): 0.05,
}


class RankerSpec(Settings):
    features: int = FEATURE_COUNT
    hidden: int
    # Added to the log-odds of touching pairs and of gaps, where made-up fragments differ from real supervoxels.
    shifts: tuple[float, float] = (0, 0)


class Ranker(Network):
    kind = "ranker"
    spec_type = RankerSpec

    def __init__(self, spec: RankerSpec) -> None:
        super().__init__(spec)
        self.standardise = nn.BatchNorm1d(spec.features, eps=0.02, affine=False, momentum=0.01)
        self.linear = nn.Linear(spec.features, 1)
        self.correction = nn.Sequential(nn.Linear(spec.features, spec.hidden), nn.SiLU(), nn.Linear(spec.hidden, 1))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        with torch.autocast(inputs.device.type, enabled=False):  # Half precision would tie the top of the queue.
            standard = self.standardise(inputs)
            if self.training:
                standard = standard + FEATURE_NOISE * torch.randn_like(standard)
            return (self.linear(standard) + self.correction(standard))[:, 0]

    @torch.inference_mode()
    def probabilities(self, pairs: Table) -> np.ndarray:
        log_odds = self(torch.from_numpy(features(pairs)).to(self.device)).double().cpu().numpy()
        return np.asarray(expit(log_odds + np.where(pairs["faces"] > 0, *self.spec.shifts)))


def importance(pairs: Table) -> np.ndarray:
    """Pairs with a crumb are many, and matter little."""
    return np.asarray(np.sqrt(np.minimum(pairs["volume_nm3"].min(axis=1) / FULL_WEIGHT_NM3, 1)))


def ranker_loss(ranker: Ranker, candidates: Table, run: TrainingRun) -> BatchLoss:
    """`candidates` says whether each `is_true`."""
    variants = []
    for hidden, share in HIDDEN_SHARES.items():
        shown = without(take(candidates, candidates["faces"] > 0) if "sense" in hidden else candidates, hidden)
        weight = share * importance(shown)
        variants.append({"inputs": features(shown), "targets": shown["is_true"].astype(np.float32), "weight": weight})
    examples = concatenate(variants)
    inputs, targets = (torch.from_numpy(examples[name]).to(run.device) for name in ("inputs", "targets"))
    cumulative = np.cumsum(examples["weight"])

    def batch_loss(rng: np.random.Generator) -> torch.Tensor:
        rows = torch.from_numpy(cumulative.searchsorted(rng.random(run.batch_size) * cumulative[-1]))
        return functional.binary_cross_entropy_with_logits(ranker(inputs[rows]), targets[rows])

    return batch_loss
