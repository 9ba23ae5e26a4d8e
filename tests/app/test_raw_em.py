"""Projects that start from the image alone."""

import json
import shutil

import numpy as np
import pytest
import torch

from pathfinder_app.jobs.create import create_project
from pathfinder_app.jobs.precompute import SUPERVOXELS_KEPT, precompute
from pathfinder_app.project import Description, Project
from pathfinder_app.storage.edits import read_edits
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.models import Models
from pathfinder_engine.pipeline.segmenting import Segmenter
from pathfinder_engine.pipeline.staffing import Staffing
from pathfinder_engine.pipeline.workspace import Workspace
from pathfinder_engine.synthetic.classes import TissueClass
from tests.support import ALONE, GRID, OFFSET, changed, run, succeed, variation

BLOCK = np.s_[8:40, 20:120, 30:140]


def image_project(folder, image):
    description = Description(image_source="generated", segmentation_source=None, synthetic=True)
    return create_project(folder, description, [Volume.of_array(image, GRID, OFFSET)], None)


def segment(project, settings):
    return Segmenter(Workspace(project.dataset, settings, Models(torch.device("cpu")))).run().read()


def cached(project):
    return {path: path.stat().st_mtime_ns for path in project.dataset.cache.glob("*/*.safetensors")}


def stages_made(project, before):
    return {path.parent.name.rsplit("-", 1)[0] for path, time in cached(project).items() if before.get(path) != time}


@pytest.fixture(scope="module")
def segmented_folder(tmp_path_factory, tissue):
    folder = image_project(tmp_path_factory.mktemp("raw") / "tissue", tissue.image[BLOCK]).folder
    succeed("precompute", folder, "--workers", 1)
    return folder


@pytest.fixture
def segmented(tmp_path, segmented_folder):
    return Project(shutil.copytree(segmented_folder, tmp_path / "moved"))


def test_every_stage_runs_and_is_reported(segmented, tissue, tmp_path):
    np.save(tmp_path / "truth.npy", tissue.neurons[BLOCK])
    succeed("precompute", segmented.folder, "--config", "full", "--workers", 1)
    moved = segmented.folder.rename(tmp_path / "again")
    report = json.loads(succeed("evaluate", moved, "--truth", tmp_path / "truth.npy", "--json"))
    stages = report["stages"]
    assert list(stages) == ["FFN", "consensus", "FFN agglomeration", "SENSE", "SHAPE pairs", "search", "auto"]
    assert stages["FFN"]["vi_split"] < stages["consensus"]["vi_split"] > stages["FFN agglomeration"]["vi_split"]
    assert stages["auto"]["nerl"] > max(0.65, stages["consensus"]["nerl"]) and stages["auto"]["omitted_nodes"] < 0.05
    splits = [point["splits"] for point in report["trade_off"]["SENSE"]]
    assert splits == sorted(splits) and (moved / "trade-off.png").read_bytes().startswith(b"\x89PNG")


def test_swc_skeletons_serve_as_the_reference_for_one_class(segmented, tmp_path):
    labels = segmented.dataset.segmentation[0].read()
    (folder := tmp_path / "traced").mkdir()
    largest = np.argsort(np.bincount(labels.ravel().astype(int))[1:])[-1] + 1
    z, y, _ = np.unravel_index((labels == largest).sum(axis=2, keepdims=True).argmax(), (*labels.shape[:2], 1))
    inside = max(
        np.split(run_ := np.flatnonzero(labels[z, y] == largest), np.flatnonzero(np.diff(run_) > 1) + 1), key=len
    )
    for name, kind, ends in (("within", 2, inside[[0, -1]]), ("across", 3, (0, 109))):
        first, last = (" ".join(map(str, (np.add((z, y, x), OFFSET) + 0.5)[::-1])) for x in ends)
        (folder / f"{name}.swc").write_text(f"1 {kind} {first} 1 -1\n2 {kind} {last} 1 1\n")
    command = ("evaluate", segmented.folder, "--truth", folder, "--json")
    assert "--swc-unit" in run(*command).stderr

    def nerl(only):
        return json.loads(succeed(*command, "--swc-unit", "18,18,30", "--only-class", only))["states"]["base"]["nerl"]

    assert nerl("axon") == pytest.approx(1) and nerl("dendrite") < 0.8


def test_a_changed_threshold_reruns_only_what_depends_on_it(segmented, config):
    before = cached(segmented)
    precompute(segmented, changed(config, ranking={"join_above": 0.7}, mergers={"flag_below": 0.1}), ALONE)
    assert not stages_made(segmented, before)
    version = segmented.manifest.version
    precompute(segmented, changed(config, segmentation={"fill_voxels": 1}), ALONE)
    made = stages_made(segmented, before)
    assert made >= {"supervoxels", "skeletons", "sense"} and not made & {"ffn", "affinities"}
    assert Project(segmented.folder).manifest.version != version


def test_supervoxels_are_never_replaced_under_a_server_or_a_decision(segmented, config, serve, tmp_path):
    (tmp_path / "other.yaml").write_text("segmentation: {fill_voxels: 0}")
    command, server = ("precompute", segmented.folder, "--config", tmp_path / "other.yaml"), serve(segmented)
    assert "stop `pathfinder serve`" in run(*command).stderr
    a, b = map(str, segmented.dataset.index.ids[:2])
    server.api.post("/api/edits/merge", json={"a": a, "b": b}).raise_for_status()
    server.kill()
    assert SUPERVOXELS_KEPT in succeed(*command)
    assert not segmented.reload() and read_edits(segmented.database)[0].links[0].supervoxels == (int(a), int(b))


def test_windows_hardly_matter_and_a_killed_run_resumes_to_the_same_voxels(segmented, tissue, config, tmp_path):
    small = changed(config, segmentation={"window": (32, 50, 60)}, ffn={"flood": {"windows_per_batch": 2}})
    whole, windowed = segmented.dataset.segmentation[0].read(), segment(segmented, small)
    assert abs(variation(windowed, tissue.neurons[BLOCK]) - variation(whole, tissue.neurons[BLOCK])) <= 0.05

    def interrupt(step, done, total):
        if step.startswith("FFN, run 2") and done == 1:
            raise KeyboardInterrupt

    project = image_project(tmp_path / "killed", tissue.image[BLOCK])
    with pytest.raises(KeyboardInterrupt):
        precompute(project, small, ALONE, interrupt)
    assert not Project(project.folder).manifest.supervoxels
    precompute(project, small, Staffing("cpu", 2))
    assert np.array_equal(project.dataset.segmentation[0].read(), windowed)


@pytest.mark.parametrize("method", ["ffn", "watershed"])
def test_a_blank_section_is_crossed_and_an_empty_region_stays_empty(tmp_path, tissue, config, method):
    image = tissue.image[8:32, 20:100, 30:140].copy()
    image[12], image[:, :, 80:] = 0, 0
    settings = changed(config, segmentation={"method": method}, ffn={"both_seed_orders": False})
    labels = segment(image_project(tmp_path / "damaged", image), settings)
    assert not labels[:, :, 80:].any() and labels[:, :, :78].astype(bool).mean() > 0.9
    assert np.isin(labels[14, :, :78], labels[10]).mean() > 0.7


def test_a_volume_smaller_than_the_field_of_view_and_one_without_tissue(tmp_path, tissue, config):
    project = image_project(tmp_path / "tiny", tissue.image[20:23, 40:64, 50:70])
    precompute(project, changed(config, agglomeration={"enabled": True}, search={"enabled": True}), ALONE)
    assert project.dataset.segmentation[0].read().astype(bool).mean() > 0.5
    blank = image_project(tmp_path / "blank", np.full((8, 40, 40), 128, np.uint8))
    assert "constant in every section" in run("precompute", blank.folder, "--workers", 1).stderr


def test_classes_keep_vessels_and_glia_apart_and_dust_unsegmented(tmp_path, cells, config):
    np.save(tmp_path / "classes.npy", cells.classes)
    settings = changed(config, classes={"source": str(tmp_path / "classes.npy")}, ffn={"both_seed_orders": False})
    labels = segment(image_project(tmp_path / "cells", cells.image), settings)
    assert labels[cells.dust].astype(bool).mean() < 0.02

    def purity(*kinds):
        """Of the segments that hold most of a class, the share that is of that class."""
        wanted = np.isin(cells.classes, kinds)
        held = np.bincount(labels[wanted].astype(int))
        holders = 1 + np.flatnonzero(held[1:] > 0.1 * wanted.sum())
        return wanted[np.isin(labels, holders) & (cells.classes > 0)].mean()

    assert purity(TissueClass.VESSEL) > 0.9 and purity(TissueClass.SOMA, TissueClass.NUCLEUS) > 0.9
    assert purity(TissueClass.ASTROCYTE, TissueClass.MICROGLIA) > 0.8


def test_the_paper_config_says_how_to_get_its_weights(segmented):
    assert "pathfinder train sense" in run("precompute", segmented.folder, "--config", "paper").stderr
