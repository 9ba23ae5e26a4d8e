"""The training loop: bounded by time, and resumable after an interruption or a crash."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.files import atomic_path
from pathfinder_engine.core.progress import Progress, silent
from pathfinder_engine.core.settings import Optimisation
from pathfinder_engine.learning.checkpoint import Network
from pathfinder_engine.learning.device import TOO_LITTLE_MEMORY, mixed_precision

SAVE_EVERY_S = 30
WARM_UP_SHARE = 0.02
SNAPSHOTS_FROM_SHARE = 0.6

# The loss of one network on a random batch.
BatchLoss = Callable[[np.random.Generator], torch.Tensor]


@dataclass
class TrainingRun:
    """Where a checkpoint goes and what may be spent on it."""

    checkpoint: Path
    recipe: Optimisation
    minutes: float  # In all, counting earlier interrupted attempts.
    device: torch.device
    data_names: tuple[str, ...]
    seed: int = 0
    progress: Progress = silent
    parts: int = 1  # Into which a batch is split, for want of GPU memory.

    @property
    def resume_file(self) -> Path:
        return self.checkpoint.with_suffix(".resume")

    @property
    def batch_size(self) -> int:
        return (self.recipe.gpu_batch_size if self.device.type == "cuda" else self.recipe.batch_size) // self.parts

    @property
    def snapshots(self) -> dict[Path, float]:
        """Each earlier checkpoint that the run keeps, and the share of the time at which it is taken."""
        shares = np.linspace(SNAPSHOTS_FROM_SHARE, 1, self.recipe.snapshots)[:-1]
        return {self.checkpoint.with_stem(f"{self.checkpoint.stem}-at-{share:.2f}"): share for share in shares}


@torch.backends.cudnn.flags(enabled=True, benchmark=True)  # Every batch has the same shape.
def fit(network: Network, batch_loss: BatchLoss, run: TrainingRun) -> None:
    """Minimise `batch_loss` with AdamW, warming up and then decaying linearly over the time allowed."""
    network.to(run.device).train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=run.recipe.weight_decay, fused=True)
    steps, seconds, recent_loss = _resume(network, optimiser, run)
    budget_s = run.minutes * 60
    started, saved_at = time.monotonic() - seconds, seconds
    due = {path: share for path, share in run.snapshots.items() if share * budget_s > seconds}

    def save(path: Path) -> None:
        provenance = {"data": run.data_names, "steps": steps, "minutes": round(seconds / 60, 2), "seed": run.seed}
        network.save(path, provenance | {"loss": round(recent_loss, 4), "device": run.device.type})

    while seconds < budget_s:
        share = seconds / budget_s
        for group in optimiser.param_groups:
            group["lr"] = run.recipe.learning_rate * min(share / WARM_UP_SHARE + 0.01, 1 - share)
        loss = _step(network, optimiser, batch_loss, run, np.random.default_rng((run.seed, steps)))
        steps, seconds = steps + 1, time.monotonic() - started
        recent_loss += (loss - recent_loss) / min(steps, 200)
        run.progress(f"{network.kind}\tstep {steps}, loss {recent_loss:.4f}", min(seconds, budget_s), budget_s)
        for path in [path for path in due if seconds >= due[path] * budget_s]:
            save(path)
            del due[path]
        if seconds - saved_at > SAVE_EVERY_S:
            saved_at = seconds
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            with atomic_path(run.resume_file) as draft:
                torch.save(state | {"position": (steps, seconds, recent_loss)}, draft)
    network.eval()
    save(run.checkpoint)
    run.resume_file.unlink(missing_ok=True)


@torch.no_grad()
def mean_loss(network: Network, batch_loss: BatchLoss, batches: int, run: TrainingRun) -> float:
    """Over batches that are the same for every network."""
    network.to(run.device).eval()
    with mixed_precision(run.device):
        return float(np.mean([batch_loss(np.random.default_rng((run.seed, it))).item() for it in range(batches)]))


def _step(
    network: Network,
    optimiser: torch.optim.Optimizer,
    batch_loss: BatchLoss,
    run: TrainingRun,
    rng: np.random.Generator,
) -> float:
    while (total := _compute_gradients(network, batch_loss, run, rng)) is None:
        if run.batch_size == 1:
            raise InputError(TOO_LITTLE_MEMORY)
        run.parts *= 2
    gradient_norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
    optimiser.step()
    if not gradient_norm.isfinite():  # The step's only wait for the device. Diverged weights are never saved.
        raise InputError(f"Training diverged; lower training.{network.kind}.learning_rate.")
    return total.item()


def _compute_gradients(
    network: Network, batch_loss: BatchLoss, run: TrainingRun, rng: np.random.Generator
) -> torch.Tensor | None:
    """Returns the loss, or None if the GPU ran out of memory."""
    network.zero_grad()
    total, batches = torch.zeros((), device=run.device), run.recipe.accumulated_batches * run.parts
    try:
        for _ in range(batches):
            with mixed_precision(run.device):
                loss = batch_loss(rng) / batches
            loss.backward()
            total += loss.detach()
    except torch.OutOfMemoryError:
        return None
    return total


def _resume(network: Network, optimiser: torch.optim.Optimizer, run: TrainingRun) -> tuple[int, float, float]:
    if not run.resume_file.exists():
        return 0, 0.0, 0.0
    state = torch.load(run.resume_file, map_location=run.device, weights_only=True)
    network.load_state_dict(state["network"])
    optimiser.load_state_dict(state["optimiser"])
    steps, seconds, recent_loss = state["position"]
    return steps, seconds, recent_loss
