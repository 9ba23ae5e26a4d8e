"""Kills the server, its workers and precompute at random moments, and checks that nothing is lost or changed.

python -m tests.crashes --kills 200
"""

import argparse
import itertools
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from pathfinder_app.config import load_config
from pathfinder_app.jobs.create import create_project
from pathfinder_app.project import Description, Project
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.storage.runs import latest_run, read_auto_links
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.synthetic.tissue import generate_tissue
from tests.bars import at, create_bars
from tests.support import BIG, COMMAND, GRID, OFFSET, Server


def requests(rng):
    """An endless script. Its last step takes back the others, so that every round can be made."""
    while True:
        pairs = rng.sample([(a, b) for a in range(1, 7) for b in (8, 9)], 2)
        yield from (("/api/edits/merge", {"a": str(BIG + a), "b": str(BIG + b)}) for a, b in pairs)
        yield "/api/edits/note", {"point_xyz": at(rng.randrange(240)), "text": str(rng.random())}
        seeds = [[{"point_xyz": at(x, 1)}] for x in (rng.randrange(5, 60), rng.randrange(160, 235))]
        yield "/api/edits/split", {"seeds": seeds}
        yield "/api/edits/rollback", {"author": "owner"}


def send(server, number, request):
    """The edit's ID, or None if no acknowledgement came."""
    with suppress(httpx.TransportError):
        reply = server.api.post(request[0], json=request[1] | {"idempotency_key": str(number)})
        if "process died" not in reply.text:
            assert reply.status_code == 200, reply.text
            return reply.json()["edit_id"]
    return None


def workers_of(process):
    with suppress(psutil.Error):
        return [it for it in psutil.Process(process.pid).children() if "spawn_main" in " ".join(it.cmdline())]
    return []


def kill_a_worker(process, rng):
    with suppress(psutil.Error, IndexError):
        rng.choice(workers_of(process)).kill()
        return True
    return False


def story(project):
    ledger = Ledger.of(project)
    return [
        (it.request_key, it.action, it.links, it.mark, it.cut and it.cut.seam_nm, it.withdraws)
        for it in ledger.edits.values()
    ]


def crash_servers(folder, kills, rng):
    """The client sends a request again, with the same key, until it is acknowledged."""
    project, tally = create_bars(folder / "disturbed", load_config()), Counter()
    shutil.copytree(project.folder, folder / "calm")
    script, server, acknowledged = [], Server(project.folder), []
    coming = requests(random.Random(rng.random()))

    def work():
        script.extend(itertools.islice(coming, int(len(script) == len(acknowledged))))
        if (edit_id := send(server, len(acknowledged), script[-1])) is not None:
            acknowledged.append(edit_id)

    def strike(after_edits, delay_s, at_worker):
        while len(acknowledged) < after_edits and server.process.poll() is None:
            time.sleep(0.001)
        time.sleep(delay_s)
        if at_worker and kill_a_worker(server.process, rng):
            tally["server's worker"] += 1
        else:
            server.process.kill()
            tally["server"] += 1

    try:
        for _ in range(kills):
            at_worker = rng.random() < 0.3
            moment = (len(acknowledged) + (5 if at_worker else rng.randrange(6)), rng.uniform(0, 0.03), at_worker)
            (striker := threading.Thread(target=strike, args=moment)).start()
            while striker.is_alive():
                work()
            with suppress(subprocess.TimeoutExpired):
                server.process.wait(0.2)
                server.kill()
                server.start()
        while len(acknowledged) < len(script):
            work()
    finally:
        server.kill()
    calm = Server(folder / "calm")
    try:
        assert [send(calm, *request) for request in enumerate(script)] == acknowledged
    finally:
        calm.kill()
    assert story(project) == story(Project(folder / "calm")) and len(story(project)) == max(acknowledged)
    return tally + Counter({"edits": len(story(project))})


def result(folder):
    project = Project(folder)
    return latest_run(project.database, project.dataset).proposals, read_auto_links(project.database)


def crash_precomputes(folder, kills, rng):
    """Each starts from the image alone, and is killed soon after a random one of its tiles, until it gets through."""
    image, description = (
        generate_tissue((48, 150, 200), seed=3).image[:24, :80, :200],
        Description(image_source="", segmentation_source=None),
    )
    create_project(folder / "raw", description, [Volume.of_array(image, GRID, OFFSET)], None)

    def start(name):
        if not (folder / name).exists():
            shutil.copytree(folder / "raw", folder / name)
        return subprocess.Popen(
            [*COMMAND, "precompute", folder / name, "--workers", "2"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def files(name):
        with suppress(OSError):
            return sum(1 for _ in (folder / name).glob("volumes/cache/*/[!.]*"))
        return 0

    assert start("whole").wait() == 0
    tally = Counter()
    while tally["precompute"] + tally["its worker"] < kills or (folder / "cut").exists():
        process, enough = start("cut"), files("cut") + rng.randrange(1, files("whole") // 2)
        while process.poll() is None and files("cut") < enough:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.2))
        if process.poll() is None and tally["precompute"] + tally["its worker"] < kills:
            at_worker = rng.random() < 0.4 and kill_a_worker(process, rng)
            at_worker or process.kill()
            tally["its worker" if at_worker else "precompute"] += 1
        else:
            assert process.wait() == 0
        if process.wait() == 0:
            assert result(folder / "cut") == result(folder / "whole")
            shutil.rmtree(folder / "cut")
            tally["finished runs"] += 1
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for crash, kills in ((crash_servers, options.kills - options.kills // 8), (crash_precomputes, options.kills // 8)):
        with tempfile.TemporaryDirectory() as scratch:
            sys.stdout.write(f"{dict(crash(Path(scratch), kills, random.Random(options.seed)))}\n")
