"""A project far larger than any labelled volume at hand: cubic supervoxels, with made-up skeletons and proposals.

The first layer of cubes is one neuron. It is good for timing, and for nothing else.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pathfinder_app.jobs.create import create_project
from pathfinder_app.names import Action
from pathfinder_app.project import Description, Project
from pathfinder_app.review.risks import BY_HAND
from pathfinder_app.storage.edits import Edit, Mark, Tie, append_edits, read_edits
from pathfinder_app.storage.runs import save_run
from pathfinder_engine.core.geometry import Box, Float3, Grid, float3
from pathfinder_engine.core.morphology import Morphology
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.proposal import Kind, Proposal
from pathfinder_engine.core.volume import Volume

FIRST_ID = 720575940600000000
GRID, CUBE_VOXELS = Grid((400.0, 400.0, 400.0)), 2
CUBE_NM = CUBE_VOXELS * 400.0
SHARE_ON_LARGE_NEURON = 0.05  # Of the proposals.


@dataclass(frozen=True)
class Lattice:
    side: int

    def centre_nm(self, row: int) -> Float3:
        return float3((np.array(np.unravel_index(row, (self.side,) * 3)) + 0.5) * CUBE_NM)

    def merge(self, a: int, b: int, probability: float | None) -> Proposal:
        evidence: dict[str, int | float | str] = {"sense_ab": 0.9, "sense_ba": 0.8, "shape": 0.7, "cable_nm": 800}
        pair, points_nm = (FIRST_ID + a, FIRST_ID + b), (self.centre_nm(a), self.centre_nm(b))
        if probability is None:
            return Proposal(Kind.MERGE, pair, points_nm, None, BY_HAND)
        return Proposal(Kind.MERGE, pair, points_nm, probability, "generated", evidence, probability)

    def create(self, folder: Path, proposals: int, rng: np.random.Generator, progress: Progress) -> Project:
        side, layer = self.side, self.side**2

        def labels(box: Box) -> np.ndarray:
            z, y, x = (axis // CUBE_VOXELS for axis in np.ogrid[tuple(map(slice, box.start, box.stop))])
            return np.asarray((z * layer + y * side + x + FIRST_ID).astype(np.uint64))

        box = Box.of_shape((side * CUBE_VOXELS,) * 3)
        image = Volume(GRID, box, np.dtype(np.uint8), lambda box: (labels(box) % 200 + 1).astype(np.uint8))
        description = Description(image_source="generated", segmentation_source="generated", synthetic=True)
        project = create_project(
            folder, description, [image, Volume(GRID, box, np.dtype(np.uint64), labels)], side, progress
        )

        on_large = rng.choice(layer, int(proposals * SHARE_ON_LARGE_NEURON), replace=False)
        others = layer + rng.choice(side**3 - layer - 1, proposals - len(on_large), replace=False)
        pairs = [
            *((it, it + rng.choice([side, layer])) for it in on_large.tolist()),
            *((it, it + 1) for it in others.tolist()),
        ]
        merges = [self.merge(a, int(b), rng.random()) for a, b in pairs]
        save_run(project.database, project.dataset, "generated", merges, [], self._morphology())
        tree = (
            (row, row - (1 if row < side or (row % side and rng.random() < 0.5) else side)) for row in range(1, layer)
        )
        links = tuple(Tie.of(self.merge(*pair, rng.uniform(0.6, 1))) for pair in tree)
        append_edits(project.database, [Edit(Action.ADOPT, "generated", links=links)])
        return project

    def add_edits(self, project: Project, count: int, authors: list[str], rng: np.random.Generator) -> None:
        """Merges, rejections, doubts, notes and undos, stored as people's would be."""
        actions = [Action.ACCEPT, Action.REJECT, Action.UNSURE, Action.NOTE, Action.UNDO]
        drawn, last = (
            rng.choice(len(actions), count, p=[0.6, 0.22, 0.05, 0.03, 0.1]),
            read_edits(project.database)[-1].id,
        )
        rows = self.side**2 + rng.choice(self.side**3 - 2 * self.side**2, count, replace=False)
        edits: list[Edit] = []
        for action, row in zip((actions[it] for it in drawn), rows.tolist(), strict=True):
            item, author = self.merge(row, row + self.side, None), authors[row % len(authors)]
            if action is Action.UNDO and edits and edits[-1].action is not Action.UNDO:
                edits.append(Edit(action, edits[-1].author, withdraws=(last + len(edits),)))
            elif action in (Action.NOTE, Action.UNDO):
                edits.append(Edit(Action.NOTE, author, mark=Mark(item.supervoxels[0], item.points_nm[0], "Look again")))
            else:
                edits.append(Edit(action, author, item, (Tie.of(item),) if action is Action.ACCEPT else ()))
        append_edits(project.database, edits)

    def _morphology(self) -> Morphology:
        """Each cube has a skeleton along x."""
        rows = np.arange(self.side**3)
        centres_nm = (np.stack(np.unravel_index(rows, (self.side,) * 3), axis=1) + 0.5) * CUBE_NM
        ends_nm = (centres_nm[:, None] + np.outer([-1, 1], [0, 0, 0.45 * CUBE_NM])).reshape(-1, 3)
        ids = (rows + FIRST_ID).astype(np.uint64)
        tips = {"tip_id": ids.repeat(2), "tip_nm": ends_nm}
        return Morphology(
            {"id": ids, "cable_nm": np.full(len(ids), CUBE_NM), "node_id": ids, "node_nm": centres_nm} | tips
        )
