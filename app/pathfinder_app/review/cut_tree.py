"""Which supervoxels are cut, and so what an ID and a point of any age mean today."""

import copy
from collections.abc import Iterable, Iterator
from pathlib import Path

from pathfinder_engine.core.cuts import Cut, partition_at
from pathfinder_engine.core.geometry import Float3


class CutTree:
    """A cut stands only while its parent exists: that is an imported supervoxel, or a child of a standing cut."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.standing: dict[int, Cut] = {}  # By parent.
        self.made_by: dict[int, Cut] = {}  # For every child that there has ever been.
        self.revision = 0  # The last edit that changed what stands.
        self._families: dict[int, set[int]] = {}
        self._changes: list[tuple[int, Cut, bool]] = []

    def change(self, revision: int, cut: Cut, stands: bool) -> None:
        self.made_by |= dict.fromkeys(cut.children, cut)
        self._families[self.root(cut.parent)] = self.family(cut.parent) | {*cut.children}
        self._changes.append((revision, cut, stands))
        self.revision = revision
        _note(self.standing, cut, stands)

    def standing_at(self, revision: int) -> tuple[Cut, ...]:
        standing: dict[int, Cut] = {}
        for changed_at, cut, stands in self._changes:
            if changed_at <= revision:
                _note(standing, cut, stands)
        return tuple(standing.values())

    def with_active_cuts(self, cuts: Iterable[Cut]) -> "CutTree":
        """Return a read-only view in which `cuts`, all known to this tree, are the active ones."""
        view = copy.copy(self)
        view.standing = {cut.parent: cut for cut in cuts}
        return view

    def root(self, supervoxel: int) -> int:
        """The imported supervoxel that this is, or is a piece of."""
        while cut := self.made_by.get(supervoxel):
            supervoxel = cut.parent
        return supervoxel

    def family(self, supervoxel: int) -> set[int]:
        """Its root, and every piece that this has ever had."""
        root = self.root(supervoxel)
        return self._families.get(root) or {root}

    def exists(self, supervoxel: int) -> bool:
        return supervoxel not in self.standing and self._surviving(supervoxel) == supervoxel

    def today(self, supervoxel: int, point_nm: Float3 | None = None) -> int:
        """Without a point, a cut supervoxel leads to its larger piece."""
        supervoxel = self._surviving(supervoxel)
        while cut := self.standing.get(supervoxel):
            partition = partition_at(self._folder / cut.file)
            supervoxel = cut.children[partition.side_at(point_nm) if point_nm else partition.larger_side]
        return supervoxel

    def get_current_supervoxels(self, supervoxel: int) -> list[int]:
        """Return the current supervoxels into which active cuts divide `supervoxel`, or itself if none does."""
        cut = self.standing.get(supervoxel)
        return [it for child in cut.children for it in self.get_current_supervoxels(child)] if cut else [supervoxel]

    def behind(self, supervoxels: frozenset[int]) -> tuple[Cut, ...]:
        """The cuts that made these supervoxels, and their parents."""
        found: dict[int, Cut] = {}
        for supervoxel in self.made_by.keys() & supervoxels:
            while cut := self.made_by.get(supervoxel):
                found[supervoxel := cut.parent] = cut
        return tuple(found[parent] for parent in sorted(found))

    def cuts_through(self, supervoxel: int) -> Iterator[Cut]:
        """The standing cuts of it, and of its pieces."""
        if cut := self.standing.get(supervoxel):
            yield cut
            for child in cut.children:
                yield from self.cuts_through(child)

    def _surviving(self, supervoxel: int) -> int:
        """A piece whose cut is undone is its parent again."""
        while (cut := self.made_by.get(supervoxel)) and self.standing.get(cut.parent) != cut:
            supervoxel = cut.parent
        return supervoxel


def _note(standing: dict[int, Cut], cut: Cut, stands: bool) -> None:
    if stands:
        standing[cut.parent] = cut
    else:
        del standing[cut.parent]
