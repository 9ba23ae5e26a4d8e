"""The static site and the Zarr export, in a Neuroglancer that knows nothing of Pathfinder."""

import json
from pathlib import Path

import neuroglancer
import numpy as np
import pytest

from pathfinder_app.exports.export import export
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.names import Export, State
from tests.bars import SHAPE, at
from tests.remote import hosting
from tests.support import BIG, OFFSET

PARTS = ("image/18", ".mesh", "skeletons/9", "properties/info", "merges/rel_", "mergers/rel_", "suspects/rel_")


@pytest.fixture
def host(tmp_path):
    """Serve `tmp_path`, with the client that is bundled in the `neuroglancer` package."""
    (tmp_path / "v").mkdir()
    (tmp_path / "v/app").symlink_to(Path(neuroglancer.__file__).parent / "static/client")
    with hosting(tmp_path) as server:
        yield server


def load_state(tab, url, state):
    # With a fragment, the client serializes its state on a timer, and on a slow machine fails on half-restored layers.
    tab.goto(f"{url}/v/app/index.html")
    tab.wait_for_function("window.viewer")
    tab.evaluate("(state) => viewer.state.restoreState(state)", state)


def test_stock_neuroglancer_loads_every_layer(browser, bars, config, tmp_path, host):
    export(Snapshot(bars, config, State.BASE), Export.NEUROGLANCER, tmp_path / "site", url=f"{host.url}/site")
    tab, asked = browser.new_page(), {}
    tab.on("response", lambda reply: asked.update({reply.url.partition("/site/")[2]: reply.status}))
    load_state(tab, host.url, json.loads((tmp_path / "site/state.json").read_bytes()))
    for _ in range(300):
        tab.wait_for_timeout(100)
        if all(any(part in name for name in asked) for part in PARTS):
            break
    sources = "viewer.layerManager.managedLayers.flatMap((it) => it.layer.dataSources)"
    assert tab.evaluate(f"{sources}.map((it) => it.loadState.error?.message ?? null)") == [None] * 5
    tab.close()
    assert all(any(part in name for name in asked) for part in PARTS)
    assert {status for name, status in asked.items() if name} == {200}


def test_zarr_opens_with_its_scale_and_offset(browser, bars, config, tmp_path, host):
    export(Snapshot(bars, config), Export.LABELS, tmp_path / "labels.zarr")
    layer = {"type": "segmentation", "name": "labels", "source": f"zarr://{host.url}/labels.zarr"}
    load_state(tab := browser.new_page(), host.url, {"layers": [layer], "layout": "xy"})
    tab.wait_for_function("viewer.coordinateSpace.value.rank === 3")
    names, scales_m, lower_bounds, upper_bounds = tab.evaluate(
        """() => {
            const { names, scales, bounds } = viewer.coordinateSpace.value;
            return [names, scales, bounds.lowerBounds, bounds.upperBounds].map((values) => Array.from(values));
        }"""
    )
    assert names == ["z", "y", "x"] and np.multiply(scales_m, 1e9) == pytest.approx([30, 18, 18])
    assert lower_bounds == pytest.approx(OFFSET) and upper_bounds == pytest.approx(np.add(OFFSET, SHAPE))
    for x, expected_id in ((39, BIG + 1), (40, BIG + 2)):  # The two sides of a boundary between supervoxels.
        tab.wait_for_function(
            """([point, expected]) => {
                viewer.position.value = Float32Array.from(point);
                const [volume] = viewer.layerManager.managedLayers[0].layer.renderLayers;
                return String(volume.getValueAt(viewer.position.value)) === expected;
            }""",
            arg=[at(x)[::-1], str(expected_id)],
        )
    tab.close()
