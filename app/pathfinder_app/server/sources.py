"""Names for what the viewer keeps for ever: each neuron's mesh, and the supervoxels under one set of cuts."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from pathfinder_app.precomputed import encode_mesh
from pathfinder_app.workers import Runner
from pathfinder_engine.core.blocks import fingerprint
from pathfinder_engine.core.cuts import Cut, CutDataset, with_cuts
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import NotFoundError
from pathfinder_engine.core.files import mark_used
from pathfinder_engine.core.meshes import Meshes
from pathfinder_engine.core.settings import MeshSettings

UNCUT = "segmentation"
REMEMBERED_SUPERVOXELS = 1_000_000
REMEMBERED_OVERLAYS = 256
# A cached mesh of more supervoxels than this takes long enough to read that it would delay other requests.
MOST_READ_HERE = 200


def _encoded(dataset: Dataset, settings: MeshSettings, members: list[int]) -> bytes:
    return encode_mesh(*Meshes(dataset, settings).joined(members))


@lru_cache(32)
def _digest(members: frozenset[int]) -> str:
    """Each reply names the large neurons that people are working on."""
    return hashlib.sha256(np.sort(np.fromiter(members, np.uint64, len(members))).tobytes()).hexdigest()


def _retain_previews(base: Dataset, cuts: Iterable[Cut]) -> None:
    """Mark the split previews among `cuts` as used. Raise `NotFoundError` if one has been pruned."""
    for cut in cuts:
        if cut.file.startswith(base.cache.name):
            mark_used(path := base.folder / cut.file)
            if not path.exists():
                raise NotFoundError(f"The preview of the cut of supervoxel {cut.parent} has expired; preview it again.")


class NeuronMeshes:
    """A mesh's ID is a digest of its neuron's members."""

    def __init__(self, base: Dataset, settings: MeshSettings, run: Runner) -> None:
        self._base, self._settings, self._run = base, settings, run
        self._known: OrderedDict[int, tuple[frozenset[int], tuple[Cut, ...]]] = OrderedDict()
        self._supervoxels, self._lock = 0, threading.Lock()

    @cached_property
    def _meshes(self) -> Meshes:
        """Made on first use, because a project may have no segmentation."""
        return Meshes(self._base, self._settings)

    def mesh_id(self, members: frozenset[int], cuts: tuple[Cut, ...]) -> int:
        """`cuts` are those that made any of the members."""
        mesh_id = int(fingerprint(self._meshes.store.key, _digest(members), *cuts), 16)
        with self._lock:
            self._supervoxels += 0 if self._known.pop(mesh_id, None) else len(members)
            self._known[mesh_id] = members, cuts
            while self._supervoxels > max(REMEMBERED_SUPERVOXELS, len(members)):
                self._supervoxels -= len(self._known.popitem(last=False)[1][0])
        return mesh_id

    def fragment(self, mesh_id: int) -> bytes:
        with self._lock:
            if mesh_id not in self._known:
                raise NotFoundError(f"There is no mesh {mesh_id}; ask for its neuron first.")
            members, cuts = self._known[mesh_id]
        _retain_previews(self._base, cuts)
        if not cuts and len(members) <= MOST_READ_HERE and self._meshes.is_cached(members):
            return encode_mesh(*self._meshes.joined(sorted(members)))
        return self._run(_encoded, with_cuts(self._base, cuts), self._settings, sorted(members))


class Overlays:
    """A name is a digest of the cuts."""

    def __init__(self, base: Dataset) -> None:
        self._base, self._lock = base, threading.Lock()
        self._names: WeakKeyDictionary[Dataset, str] = WeakKeyDictionary()
        self._known: OrderedDict[str, Dataset] = OrderedDict()

    def name(self, dataset: Dataset) -> str:
        if not isinstance(dataset, CutDataset):
            return UNCUT
        with self._lock:
            if dataset not in self._names:
                self._names[dataset] = f"{UNCUT}-{fingerprint(*dataset.cuts.values())}"
            name = self._names[dataset]
            # A copy, so that the dataset's index, which may be large, is not kept.
            self._known[name] = self._known.get(name) or CutDataset(self._base, dataset.cuts.values())
            self._known.move_to_end(name)
            if len(self._known) > REMEMBERED_OVERLAYS:
                self._known.popitem(last=False)
        return name

    def dataset(self, name: str) -> Dataset:
        with self._lock:
            dataset = self._base if name == UNCUT else self._known.get(name)
        if dataset is None:
            raise NotFoundError("There is no such layer; reload the page.")
        if isinstance(dataset, CutDataset):
            _retain_previews(self._base, dataset.cuts.values())
        return dataset
