import csv
import json

import numpy as np
import pytest
import torch
import yaml
from safetensors import safe_open

from pathfinder_app.resources import CONFIGS
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning import loop
from pathfinder_engine.learning.tissue import tissues_on_grid
from pathfinder_engine.learning.trunk import Trunk
from pathfinder_engine.ranker.evidence import FEATURE_COUNT
from pathfinder_engine.ranker.model import Ranker, RankerSpec
from pathfinder_engine.semantic.model import Semantic
from pathfinder_engine.synthetic.classes import CLASS_NAMES
from tests.support import GRID, run, succeed

CPU = torch.device("cpu")


def provenance(path):
    with safe_open(path, "pt") as stored:
        return json.loads(stored.metadata()["provenance"])


def fit_ranker(features, truth, training):
    ranker, inputs, targets = Ranker(RankerSpec(hidden=8)), torch.from_numpy(features), torch.from_numpy(truth).float()
    loop.fit(ranker, lambda _: torch.nn.functional.binary_cross_entropy_with_logits(ranker(inputs), targets), training)


def test_training_resumes_where_it_stopped_and_learns(tmp_path, monkeypatch, config):
    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    features = np.random.default_rng(0).normal(size=(2000, FEATURE_COUNT)).astype(np.float32)
    truth, path, steps = features[:, 3] > 0, tmp_path / "ranker.safetensors", []

    def attempt(stop_after=None):
        def progress(step, done, total):
            steps.append(int(step.split()[2].rstrip(",")))
            if steps[-1] == stop_after:
                monkeypatch.setattr(loop, "SAVE_EVERY_S", 30)
                raise KeyboardInterrupt

        training = loop.TrainingRun(path, config.training.ranker, 0.08, CPU, ("data",), 0, progress)
        fit_ranker(features, truth, training)

    with pytest.raises(KeyboardInterrupt):
        attempt(stop_after=5)
    assert not path.exists()
    attempt()
    assert steps[:7] == [1, 2, 3, 4, 5, 5, 6] and provenance(path)["steps"] == steps[-1]
    assert ((Ranker.load(path, CPU)(torch.from_numpy(features)) > 0).numpy() == truth).mean() > 0.9
    with pytest.raises(InputError, match="not a trunk checkpoint"):
        Trunk.load(path, CPU)


def test_a_run_that_diverges_leaves_no_checkpoint(tmp_path, config):
    training = loop.TrainingRun(tmp_path / "ranker.safetensors", config.training.ranker, 0.01, CPU, ())
    with pytest.raises(InputError, match="diverged"):
        fit_ranker(np.full((9, FEATURE_COUNT), np.nan, "f4"), np.ones(9), training)
    assert not training.checkpoint.exists()


def test_every_network_trains_by_command_and_precompute_uses_the_result(tmp_path, tissue, fresh_project):
    np.save(tmp_path / "em.npy", tissue.image[:32, :100, :100])
    np.save(tmp_path / "neurons.npy", tissue.neurons[:32, :100, :100])
    data = ("--image", tmp_path / "em.npy", "--labels", tmp_path / "neurons.npy", "--voxel-size", "18,18,30")
    # Later networks first, so that each is trained on top of the shipped ones.
    for network in ("ranker", "shape", "sense", "trunk"):
        succeed("train", network, *data, "--minutes", 0.02, "--device", "cpu", "--out", tmp_path / "models")
        recorded = provenance(tmp_path / "models" / f"{network}.safetensors")
        assert recorded["steps"] > 0 and recorded["data"] == ["neurons.npy"] and np.isfinite(recorded["loss"])
    for network in ("sense", "trunk"):
        (tmp_path / "models" / f"{network}.safetensors").unlink()
    sources = []
    for options in ((), ("--models", tmp_path / "models")):
        succeed("precompute", fresh_project.folder, *options)
        succeed("export", fresh_project.folder, "candidates", tmp_path / "candidates.csv", "--overwrite")
        sources.append(next(csv.DictReader((tmp_path / "candidates.csv").read_text().splitlines()))["source"].split())
    assert [old == new for old, new in zip(*sources, strict=True)] == [True, True, False, False, True]


def test_the_semantic_model_learns_from_labelled_supervoxels(tmp_path, cells):
    np.save(tmp_path / "em.npy", cells.image)
    np.save(tmp_path / "pieces.npy", cells.neurons * 10 + cells.classes)
    rows = (f"{piece};{CLASS_NAMES[piece % 10 - 1]}" for piece in np.unique(np.load(tmp_path / "pieces.npy"))[1:])
    (tmp_path / "classes.csv").write_text("\n".join(["ID;Class", *rows]))
    small = {"voxel_size_nm": [60, 72, 72], "stack": {"features": 16, "blocks": 1}, "crop": [8, 16, 16]}
    (tmp_path / "small.yaml").write_text(yaml.dump({"training": {"semantic": {"batch_size": 8, "networks": [small]}}}))
    data = ("--image", tmp_path / "em.npy", "--labels", tmp_path / "pieces.npy", "--voxel-size", "18,18,30")
    options = ("--classes", tmp_path / "classes.csv", "--config", tmp_path / "small.yaml", "--out", tmp_path)
    succeed("train", "semantic", *data, *options, "--minutes", 0.2)
    network = Semantic.load(tmp_path / "semantic.safetensors", CPU)
    tissue = tissues_on_grid(*(Volume.of_array(it, GRID) for it in (cells.image, cells.classes)), network.grid, True)[0]
    image = Volume.of_array(tissue.image, network.grid)
    predicted = network.classify(image, image.box)
    recalls = [np.mean(predicted[tissue.labels == number] == number) for number in range(1, len(CLASS_NAMES) + 1)]
    assert np.mean(recalls) > 2 / len(CLASS_NAMES)


def test_the_papers_config_trains_and_runs_once_its_networks_are_shrunk(tmp_path, tissue):
    config = yaml.safe_load((CONFIGS / "paper.yaml").read_bytes())
    recipes, voxel = config["training"], {"voxel_size_nm": [32, 32, 32]}
    recipes["semantic"]["networks"][0] |= {"stack": {"features": 4, "blocks": 1}, "crop": [8, 8, 8]}
    view = {"field_of_view": [9, 9, 9], "deltas": [3, 3, 3], "body": {"features": 8, "blocks": 1, "layer_norm": True}}
    recipes["ffn"] |= {"snapshots": 3, "networks": [recipes["ffn"]["networks"][0] | voxel | view]}
    head = {"field_of_view": [16, 16, 16], "unet": {"level_widths": [4, 4]}, "prompt_radius_voxels": 4}
    variants = [recipes["sense"]["networks"][0] | head | {"voxel_size_nm": [nm] * 3} for nm in (24, 48)]
    recipes["sense"] |= {"snapshots": 2, "learning_rate": 0.01, "networks": variants}
    recipes["shape"]["networks"][0] |= {"points": 32, "anchors": [16], "widths": [8, 16], "head_widths": [8, 8]}
    config["shape"] |= {"samples": 2, "rotations": 2}
    config["candidates"] |= {"shortest_cable_nm": 0, "smallest_voxels": 20, "least_overlap": 0, "excluded_roles": []}
    config["sense"]["queries"]["smallest_voxels"] = 20
    config["search"]["most_subgraphs"] = 50
    (tmp_path / "shrunk.yaml").write_text(yaml.dump(config))
    (tmp_path / "fork.swc").write_text("1 2 0 0 0 0.1 -1\n2 2 5 0 0 0.1 1\n3 2 9 3 0 0 2\n4 2 9 -3 1 0.2 2")
    files = {name: tmp_path / f"{name}.npy" for name in ("image", "neurons", "classes", "supervoxels")}
    for name, path in files.items():
        np.save(path, getattr(tissue, name)[8:36, :70, :70])
    placed, shrunk = ("--image", files["image"], "--voxel-size", "18,18,30"), ("--config", tmp_path / "shrunk.yaml")

    def train(kind, labels, *options):
        return succeed("train", kind, *placed, "--labels", labels, *shrunk, "--out", tmp_path / "models", *options)

    validated = (files["neurons"], "--minutes", 0.05, "--validation", files["image"], files["neurons"])
    train("semantic", files["classes"], "--minutes", 0.01)
    accuracies = [float(line.split()[-1].rstrip(").")) for line in train("ffn", *validated).splitlines()]
    assert len(accuracies) == 3 and accuracies == sorted(accuracies, reverse=True)
    assert "fewer components" in train("sense", *validated)
    assert "F1" in train("shape", *validated, "--morphologies", tmp_path / "fork.swc")
    assert provenance(tmp_path / "models" / "paper-shape.safetensors")["data"] == ["neurons.npy", "fork.swc"]
    assert (
        "--overwrite"
        in run("train", "ffn", *placed, "--labels", files["neurons"], *shrunk, "--out", tmp_path / "models").stderr
    )

    succeed("init", tmp_path / "project", *placed, "--segmentation", files["supervoxels"])
    succeed("precompute", tmp_path / "project", *shrunk, "--models", tmp_path / "models", "--workers", 1)
    stages = json.loads(succeed("evaluate", tmp_path / "project", "--truth", files["neurons"], "--json"))["stages"]
    assert list(stages) == ["base", "SENSE", "SHAPE pairs", "search", "auto"] and stages["auto"] == stages["search"]
    assert not list((tmp_path / "project").glob("volumes/cache/affinities*"))


@pytest.mark.parametrize("is_inverted", [False, True])
def test_padding_and_inverted_contrast_do_not_reach_training(tissue, is_inverted):
    def load_tissue(image, labels):
        return tissues_on_grid(Volume.of_array(image, GRID), Volume.of_array(labels, GRID), GRID)[0]

    padding = ((0, 0), (32, 16), (8, 32))
    expected = load_tissue(tissue.image, tissue.neurons)
    image = 255 - tissue.image if is_inverted else tissue.image
    actual = load_tissue(np.pad(image, padding), np.pad(tissue.neurons, padding))
    assert np.allclose(actual.image, expected.image, atol=1e-4)
    assert np.array_equal(actual.labels > 0, expected.labels > 0)
