"""Precompute on a real Dask scheduler with worker processes, and the estimate of one."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest
import torch

from pathfinder_app.bench.dask import loopback_cluster
from pathfinder_app.jobs.precompute import estimate_precompute, precompute
from pathfinder_engine.core.crews import QUEUED_FOR_EACH_WORKER, Crew
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.progress import silent
from pathfinder_engine.learning.device import CPU
from pathfinder_engine.pipeline import staffing
from pathfinder_engine.pipeline.estimating import SAMPLES, sample_boxes
from pathfinder_engine.pipeline.staffing import Staffing
from tests.crashes import result
from tests.support import ALONE, GRID, OFFSET, run


@pytest.fixture(scope="module")
def cluster():
    with loopback_cluster(2) as running:
        yield running


def fails_at_first(folder, item):
    if not (mark := folder / str(item)).exists():
        mark.touch()
        raise OSError("The storage hiccups.")
    return item


def where(device, _):
    return device.type, os.environ.get("CUDA_VISIBLE_DEVICES"), threading.get_ident(), time.sleep(0.05)


def test_a_worker_killed_in_a_block_changes_nothing(cluster, fresh_project, precomputed_folder, config):
    killed = []

    def kill_a_busy_worker():
        while not killed:
            for worker in list(cluster.workers.values()):
                state = cluster.scheduler.workers[worker.worker_address]
                earlier = state.processing.copy()
                time.sleep(0.1)
                if not killed and (lost := earlier & state.processing):
                    psutil.Process(worker.pid).kill()
                    killed.append(lost)

    def progress(step, done, total):
        if step == "SENSE" and not done:
            threading.Thread(target=kill_a_busy_worker, daemon=True).start()

    precompute(fresh_project, config, Staffing(scheduler=cluster.scheduler_address), progress)
    assert killed
    assert result(fresh_project.folder) == result(precomputed_folder)


def test_a_block_that_fails_is_tried_again_and_unfit_workers_are_refused(cluster, tmp_path):
    address = cluster.scheduler_address
    with Staffing(scheduler=address).hired(tmp_path, silent) as staff:
        assert sorted(staff.general.run(partial(fails_at_first, tmp_path), range(5), 5)) == list(range(5))
    with (
        pytest.raises(InputError, match="cannot write to"),
        Staffing(scheduler=address).hired(tmp_path / "absent", silent),
    ):
        pass
    with (
        pytest.raises(InputError, match="--resources GPU=1"),
        Staffing("cuda", scheduler=address).hired(tmp_path, silent),
    ):
        pass


def test_networks_go_to_the_workers_that_have_a_gpu(cluster, tmp_path):
    with cluster.get_client() as client:
        client.wait_for_workers(2)
        chosen = next(iter(client.nthreads()))

        async def give(count, dask_worker):
            await dask_worker.set_resources(GPU=count)
            os.environ["CUDA_VISIBLE_DEVICES"] = "chosen"

        client.run(give, 1, workers=[chosen])
        with Staffing(scheduler=cluster.scheduler_address).hired(tmp_path, silent) as staff:
            assert {it[:2] for it in staff.networks.run(partial(where, CPU), range(20), 20)} == {("cuda", "chosen")}
            assert {it[0] for it in staff.general.run(partial(where, CPU), range(4), 4)} == {"cpu"}
        client.run(give, 0, workers=[chosen])


def test_each_gpu_gets_one_worker_with_two_threads(monkeypatch, tmp_path):
    monkeypatch.setattr(staffing, "choose_device", torch.device)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    with Staffing("cuda", workers=1).hired(tmp_path, silent) as staff:
        seen = set()
        for _ in range(50):  # Until both have started.
            seen |= {it[:3] for it in staff.networks.run(partial(where, CPU), range(12), 12)}
            if len({it[1] for it in seen}) == 2:
                break
    assert {it[:2] for it in seen} == {("cuda", "5"), ("cuda", "3")} and len(seen) >= 4


def test_only_a_few_tasks_wait_and_idle_workers_do_odd_jobs(tmp_path):
    taken = []
    with ThreadPoolExecutor(2) as pool:
        crew, items = Crew(pool, lambda: 2), (taken.append(it) or it for it in range(1000))
        ahead = [len(taken) - done for done, _ in enumerate(crew.run(abs, items, 1000))]
        assert len(ahead) == 1000 and max(ahead) == 2 * QUEUED_FOR_EACH_WORKER
        with crew.when_idle(os.mkdir, (tmp_path / str(it) for it in range(9))):
            list(crew.run(time.sleep, [0.05], 1))
    assert [path.name for path in tmp_path.iterdir()] == ["0"]


def test_a_scheduler_that_cannot_be_used_is_named(bars, tmp_path):
    (tmp_path / "empty.json").write_text("")
    (tmp_path / "tls.json").write_text('{"address": "tls://127.0.0.1:1"}')
    for name, reason in (("absent", "does not exist"), ("empty", "is not a file that"), ("tls", "needs a certificate")):
        with (
            pytest.raises(InputError, match=reason),
            Staffing(scheduler=f"{tmp_path}/{name}.json").hired(tmp_path, silent),
        ):
            pass
    assert "leave out --workers" in run("precompute", bars.folder, "--scheduler", "absent.json", "--workers", 2).stderr


@pytest.mark.parametrize("shape", [(5, 9, 7), (88, 333, 333), (40, 123, 5000), (3000, 4000, 5000)])
def test_samples_lie_apart_inside_the_volume(shape):
    boxes = sample_boxes(whole := Box.of_shape(shape, OFFSET), GRID)
    assert len(boxes) == (1 if shape == (5, 9, 7) else SAMPLES)
    assert all(box.intersect(whole) == box and box.shape == boxes[0].shape for box in boxes)
    assert not any(a.intersect(b).voxels for a in boxes for b in boxes if a != b)


def test_an_estimate_comes_near_the_real_run_and_stores_nothing(fresh_project, precomputed_folder, config):
    cached_by_init = set(fresh_project.dataset.cache.glob("[!.]*"))
    predicted = estimate_precompute(fresh_project, config, ALONE, silent)
    cache_bytes = sum(it.stat().st_size for it in (precomputed_folder / "volumes/cache").rglob("*.*"))
    assert predicted.sampled_share < 0.5 and predicted.seconds > 0
    assert predicted.disk_bytes == pytest.approx(cache_bytes, rel=0.2)
    assert 1 <= predicted.proposals / len(result(precomputed_folder)[0]) <= 2  # Samples cut supervoxels into more.
    assert set(fresh_project.dataset.cache.glob("[!.]*")) == cached_by_init
