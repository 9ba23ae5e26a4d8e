"""docker-compose.yml, as Compose reads it, and the documented Dask commands, as plain processes on loopback."""

import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from pathfinder_app.client import Client
from pathfinder_app.project import Project
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.storage.runs import latest_run_id
from tests.support import TOKEN, run

FILE = Path(__file__).parents[2] / "docker-compose.yml"
SETTINGS = {"PROJECT": "bars", "POSTGRES_PASSWORD": "only for this test", "PATHFINDER_TOKEN": TOKEN}

needs_compose = pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not on the path")


def composed(settings):
    command = ["docker-compose", "-f", FILE, "--env-file", os.devnull, "--profile", "*", "config", "--format", "json"]
    return subprocess.run(command, env={"PATH": os.environ["PATH"], **settings}, capture_output=True, text=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def assert_certificate_required(port):
    """Check that the test's own Dask process on the loopback `port` speaks TLS and rejects an anonymous client."""
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.minimum_version = ssl.TLSVersion.TLSv1_3  # The handshake completes, and the first read reports the refusal.
    with (
        context.wrap_socket(socket.create_connection(("127.0.0.1", port), timeout=60)) as connection,
        pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"),
    ):
        connection.recv(1)


@needs_compose
def test_no_password_is_assumed_no_service_is_root_and_only_the_app_is_published():
    assert "set POSTGRES_PASSWORD" in composed({"PROJECT": "bars"}).stderr
    services = json.loads(composed(SETTINGS).stdout)["services"]
    assert {it["user"] for it in services.values()} == {"1000", "postgres"}
    assert [(name, port["host_ip"]) for name, it in services.items() for port in it.get("ports", ())] == [
        ("app", "127.0.0.1")
    ]
    assert {name for name, it in services.items() if "healthcheck" not in it} == {"certificate", "move", "cli"}
    assert [name for name, it in services.items() if "GPU=1" in (it.get("command") or ())] == ["gpu-worker"]


@needs_compose
def test_every_service_that_uses_dask_requires_tls():
    services = json.loads(composed(SETTINGS).stdout)["services"]
    for name in ("app", "cli", "scheduler", "worker", "gpu-worker"):
        assert services[name]["environment"]["DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION"] == "True", name
    assert "tcp://" not in json.dumps(services)


@needs_compose
def test_backups_go_to_a_directory_of_the_host(bars, tmp_path):
    cli_service = json.loads(composed(SETTINGS | {"BACKUPS": str(tmp_path / "host")}).stdout)["services"]["cli"]
    mounts = {mount["target"]: mount for mount in cli_service["volumes"]}
    backup_mount = mounts[cli_service["environment"]["PATHFINDER_BACKUP_DIRECTORY"]]
    assert backup_mount["type"] == "bind" and not backup_mount.get("read_only") and "/projects" in mounts
    options = {"cwd": tmp_path, "env": os.environ | {"PATHFINDER_BACKUP_DIRECTORY": backup_mount["source"]}}
    run("backup", "bars", "bars.tar", **options).check_returncode()
    assert list(tmp_path.rglob("*.tar")) == [tmp_path / "host" / "bars.tar"]
    assert "Restored" in run("restore", "bars.tar", "restored", **options).stdout


@needs_compose
def test_the_services_start_pass_their_health_checks_and_work_together(bars, empty_database, tmp_path):
    local = {port: free_port() for port in ("8000", "8786", "8787", "8790")}
    local |= {"/projects": str(tmp_path), "0.0.0.0": "127.0.0.1", "//scheduler": "//127.0.0.1"}
    local["/home/pathfinder/.cache"] = str(tmp_path)
    local["$$"] = "$"
    local["postgresql://pathfinder@db/pathfinder"] = empty_database.render_as_string(hide_password=False)
    text = re.sub("|".join(map(re.escape, local)), lambda found: local[found[0]], composed(SETTINGS).stdout)
    services = json.loads(text)["services"]
    for name in ("scheduler", "worker"):
        services[name]["command"] += ["--host", "127.0.0.1"]
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}

    def environment(name):
        own = services[name].get("environment", {})
        return os.environ | path | {key: value for key, value in own.items() if key != "PGPASSWORD"}

    with ExitStack() as stack:
        subprocess.run(services["move"]["command"], env=environment("move"), check=True)
        certificates = set()
        for _ in range(2):  # Each `up` runs it again.
            subprocess.run(services["certificate"]["command"], capture_output=True, check=True)
            certificates.add((tmp_path / "dask.pem").read_bytes())
        assert len(certificates) == 1 and (tmp_path / "dask.pem").stat().st_mode & 0o077 == 0
        running = {}
        for name in ("scheduler", "worker", "app"):
            running[name] = stack.enter_context(subprocess.Popen(services[name]["command"], env=environment(name)))
            stack.callback(running[name].terminate)
        for name, process in running.items():
            deadline, check = time.monotonic() + 90, services[name]["healthcheck"]["test"][1:]
            while subprocess.run(check, env=environment(name), capture_output=True).returncode:
                assert process.poll() is None and time.monotonic() < deadline, name
                time.sleep(0.3)
        assert_certificate_required(int(local["8786"]))
        command, first_run = (
            [*services["cli"]["entrypoint"], "precompute", bars.folder],
            latest_run_id(Project(bars.folder).database),
        )
        said = subprocess.run(command, env=environment("cli"), capture_output=True, text=True)
        assert said.returncode == 0 and "Dask worker" in said.stderr, said.stderr
        with Client(f"http://127.0.0.1:{local['8000']}", TOKEN) as client:
            client.note((120, 210, 10), "Kept in PostgreSQL")
    moved = Project(bars.folder)
    assert moved.database_url == empty_database and latest_run_id(moved.database) > first_run
    assert len(Ledger.of(moved).edits) == 1


def test_the_documented_dask_commands_require_the_certificate(tmp_path):
    section = (FILE.parent / "docs" / "scaling.md").read_text().partition("## Dask")[2].partition("### SLURM")[0]
    port = free_port()
    section = section.replace("head", "127.0.0.1").replace("eth0", "lo").replace("8786", port)
    lines = re.findall(r"^    (.+)", section, re.MULTILINE)
    dask_commands = [line for line in lines if re.search("dask (scheduler|worker)", line)]
    assert len(dask_commands) == 3 and "tcp://" not in section
    assert all("--interface lo" in line and "--dashboard-address 127.0.0.1:" in line for line in dask_commands)
    create_certificate, *exports = lines[: lines.index(dask_commands[0])]
    environment = os.environ | {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-c", create_certificate], env=environment, capture_output=True, check=True)
    with ExitStack() as stack:
        for command in dask_commands[:2]:
            script = "\n".join([*exports, f"exec {command.replace('--nworkers 16', '--nworkers 1')}"])
            process = stack.enter_context(
                psutil.Popen(["bash", "-c", script], env=environment, stderr=subprocess.PIPE, text=True)
            )
            stack.callback(process.terminate)
            assert any(re.search("Scheduler at|Registered to", line) for line in process.stderr)
        # The worker and its nanny each have an RPC port, and the worker has an HTTP port too.
        connections = [it for member in (process, *process.children()) for it in member.net_connections()]
        assert [it.laddr.ip for it in connections if it.status == psutil.CONN_LISTEN] == ["127.0.0.1"] * 3
        assert_certificate_required(int(port))
