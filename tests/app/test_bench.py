"""The benchmarks run, on almost nothing. No time is asserted."""

import json

import numpy as np

from pathfinder_app.bench.figures import Figure, table_of
from pathfinder_app.bench.mirroring import mirrored
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.volume import Volume
from tests.support import BIG, GRID, OFFSET, succeed


def test_parts_report_their_figures_with_baselines_and_memory(bars):
    parts = (f"--only={part}" for part in ("api", "networks", "shapes", "pipeline"))
    said = succeed("bench", "--project", bars.folder, *parts, "--scale", 0.02, "--json")
    figures = {it["name"]: it for it in json.loads(said)}
    assert all(figures[name]["baseline"] > 0 for name in ("Its mesh, median", "default sense, batch of 4", "Skeletons"))
    stages = [it for name, it in figures.items() if name.startswith("From supervoxels")]
    whole = figures[f"Precompute of {bars.dataset.box.voxels:,} voxels"]
    assert len(stages) > 5 and np.isclose(sum(it["value"] for it in stages), whole["value"])
    assert whole["megabytes"] == max(it["megabytes"] for it in stages) > 100


def test_the_table_says_which_targets_are_missed():
    figures = [
        Figure("a", 1.9, "x", at_least=2),
        Figure("b", 0.25, "s", at_most=0.5, baseline=1234, baseline_name="old"),
    ]
    assert [line.split(None, 3)[3] for line in table_of(figures).splitlines()] == ["MISSES 2", "old: 1,234; meets 0.5"]


def test_copies_mirror_each_other_and_have_their_own_ids():
    ids = np.array([BIG + 1, BIG + 5], np.uint64)
    volume = Volume.of_array(np.array([[[ids[1], ids[0], 0]]], np.uint64), GRID, OFFSET)
    large = mirrored(volume, (1, 2, 2), ids)
    assert large.read().tolist() == [[[2, 1, 0, 0, 3, 4], [6, 5, 0, 0, 7, 8]]]
    assert large.read(Box.of_shape((1, 1, 4), np.add(OFFSET, (0, 1, 1)))).tolist() == [[[5, 0, 0, 7]]]
