"""Finds the checkpoints that a run uses: the shipped ones, unless a folder holds its own."""

import hashlib
import itertools
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.learning.checkpoint import Network
from pathfinder_engine.learning.trunk import Trunk

SHIPPED = Path(__file__).parent / "weights"

AnyNetwork = TypeVar("AnyNetwork", bound=Network)


def ranked_path(folder: Path, name: str, rank: int) -> Path:
    """Where a model's best checkpoint is kept (rank 1), or its second best, and so on."""
    return folder / f"{name}{f'-{rank}' if rank > 1 else ''}.safetensors"


@dataclass(frozen=True)
class Checkpoint(Generic[AnyNetwork]):
    """Names a network cheaply. Each process loads it once."""

    kind: type[AnyNetwork]
    path: Path
    digest: str
    device: torch.device

    @property
    def network(self) -> AnyNetwork:
        return _load_once(self)

    @property
    def label(self) -> str:
        return f"{self.kind.kind}:{self.digest}"


@dataclass(frozen=True)
class Models:
    device: torch.device
    folder: Path | None = None

    def best(self, kind: type[AnyNetwork], name: str | None = None) -> Checkpoint[AnyNetwork]:
        return self.ranked(kind, name or kind.kind, 1)[0]

    def ranked(self, kind: type[AnyNetwork], name: str, most: int) -> list[Checkpoint[AnyNetwork]]:
        """A model's checkpoints, best first. They all come from one folder."""
        for folder in filter(None, (self.folder, SHIPPED)):
            paths = itertools.takewhile(Path.exists, (ranked_path(folder, name, rank + 1) for rank in range(most)))
            if found := [self.at(kind, path) for path in paths]:
                return found
        imported = " or `pathfinder import-ffn`" if kind.kind == "ffn" else ""
        raise InputError(
            f"There are no weights named {name}. Make them with `pathfinder train {kind.kind}` and this --config"
            f"{imported}, then give that command's --out folder as --models."
        )

    def trunk_on(self, grid: Grid) -> Checkpoint[Trunk]:
        """For a model on this grid that reads its affinities."""
        if (trunk := self.best(Trunk)).network.grid != grid:
            raise InputError("A model that reads the trunk must have the trunk's voxel size.")
        return trunk

    def at(self, kind: type[AnyNetwork], path: Path) -> Checkpoint[AnyNetwork]:
        return Checkpoint(kind, path, hashlib.sha256(path.read_bytes()).hexdigest()[:8], self.device)


@lru_cache(maxsize=16)
def _load_once(checkpoint: Checkpoint[Any]) -> Any:
    return checkpoint.kind.load(checkpoint.path, checkpoint.device).for_inference()
