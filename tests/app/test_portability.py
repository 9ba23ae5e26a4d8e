"""Calls that differ on Windows, checked here with that platform's behavior simulated."""

import mimetypes
import os
from pathlib import PureWindowsPath
from unittest.mock import Mock

import psutil
import pytest

from pathfinder_app.server import listening
from pathfinder_engine.core.precedence import run_as_batch
from pathfinder_engine.learning.device import CPU
from probe_em.neurosam import weights


@pytest.mark.parametrize(
    ("priority_class", "current_priority", "expected_priority"), [(None, 0, 10), (None, 15, 19), (0x4000, 0x20, 0x4000)]
)
def test_batch_priority_needs_no_os_nice(monkeypatch, priority_class, current_priority, expected_priority):
    monkeypatch.delattr(os, "nice")
    monkeypatch.setattr(psutil.Process, "nice", nice := Mock(return_value=current_priority))
    if priority_class:
        monkeypatch.setattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", priority_class, raising=False)
    run_as_batch()
    nice.assert_called_with(expected_priority)


def test_a_repository_id_keeps_its_slash(monkeypatch):
    class MissingWindowsPath(PureWindowsPath):
        def expanduser(self):
            return self

        def is_dir(self):
            return False

    monkeypatch.setattr(weights, "Path", MissingWindowsPath)
    monkeypatch.setattr(weights, "_from_hub", from_hub := Mock())
    weights.load_sam2("facebook/sam2.1-hiera-tiny", 256, CPU)
    from_hub.assert_called_once_with("facebook/sam2.1-hiera-tiny", 256)


def test_scripts_are_served_as_javascript_whatever_the_registry_says(monkeypatch, bars, config):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    assert mimetypes.guess_type("main.js")[0] == "text/plain"
    for name in ("create_app", "uvicorn", "gc", "sys"):
        monkeypatch.setattr(listening, name, Mock())
    with listening.listen("127.0.0.1", 0) as listener:
        listening.run_server(bars, config, "cpu", listener, print, open_browser=False)
    assert mimetypes.guess_type("main.js")[0] == "text/javascript"
