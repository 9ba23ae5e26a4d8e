"""`--overwrite` replaces the files of the earlier export, and no others."""

import json
import os
import shutil
from pathlib import Path

import pytest

from pathfinder_app.exports.export import export
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.names import Export, State
from pathfinder_engine.core.errors import InputError
from tests.support import BIG

USER_FILES = {
    "backup.tar": b"backup",
    "other-project/project.db": b"decisions",
    "image/notes.txt": b"notes",
    "0/c/notes.txt": b"notes",
    "42.swc": b"1 0 0 0 0 1 -1",
    "42.ply": b"ply",
    ".hidden": b"",
}


def read_tree(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path != directory / "provenance.json")
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def write_tree(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def convert_to_released_layout(directory):
    """Release 0.1.0 listed no files, and wrote a Zarr array without a group."""
    record = json.loads((directory / "provenance.json").read_bytes())
    del record["files"]
    if directory.suffix == ".zarr":
        shutil.copytree(directory / "0", directory, dirs_exist_ok=True)
        shutil.rmtree(directory / "0")
    (directory / "provenance.json").write_text(json.dumps(record))
    for path in directory.iterdir():
        os.utime(path, (1e9, 1e9))


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize(
    ("earlier_kind", "kind", "name"),
    [
        (Export.SWC, Export.SWC, "output"),
        (Export.PLY, Export.PLY, "output"),
        (Export.IMAGE, Export.LABELS, "output.zarr"),
        (Export.LABELS, Export.OBJ, "output"),
        (Export.NEUROGLANCER, Export.SWC, "output"),
    ],
)
def test_only_the_earlier_export_is_replaced(bars, config, tmp_path, earlier_kind, kind, name, is_released):
    export(Snapshot(bars, config, State.BASE), earlier_kind, output := tmp_path / name)
    if is_released:
        convert_to_released_layout(output)
    write_tree(output, USER_FILES)
    export(automatic := Snapshot(bars, config, State.AUTO), kind, output, overwrite=True)
    export(automatic, kind, expected := tmp_path / "expected" / name)
    assert read_tree(output) == read_tree(expected) | USER_FILES
    assert json.loads((output / "provenance.json").read_bytes())["files"] == sorted(read_tree(expected))


def test_a_users_file_that_the_new_export_would_replace_is_refused(bars, config, tmp_path):
    export(Snapshot(bars, config, chosen=(BIG + 1,)), Export.SWC, output := tmp_path / "output")
    write_tree(output, {f"{BIG + 2}.swc": b"traced by a user"})
    before = read_tree(output)
    with pytest.raises(InputError, match=f"{BIG + 2}.swc was not written by an earlier export"):
        export(Snapshot(bars, config), Export.SWC, output, overwrite=True)
    assert read_tree(output) == before


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        (Export.SWC, "user", "holds no export"),
        (Export.SWC, "user/backup.tar", "is a file"),
        (Export.MAPPING, "user/tables.csv", "is a directory"),
        (Export.SWC, "bars/project.db-journal", "part of the project"),
    ],
)
def test_a_destination_that_is_no_export_is_refused(bars, config, tmp_path, kind, name, message):
    write_tree(tmp_path / "user", files := USER_FILES | {"tables.csv/a.csv": b"a"})
    (tmp_path / "user/provenance.json").write_text('{"tool": "another"}')
    with pytest.raises(InputError, match=message):
        export(Snapshot(bars, config), kind, tmp_path / name, overwrite=True)
    assert read_tree(tmp_path / "user") == files


def test_a_record_cannot_name_files_outside_its_directory(bars, config, tmp_path):
    export(Snapshot(bars, config), Export.SWC, output := tmp_path / "output")
    write_tree(tmp_path / "outside", USER_FILES)
    (output / "link").symlink_to(tmp_path / "outside")
    record = json.loads((output / "provenance.json").read_bytes())
    record["files"] += ["../outside/backup.tar", str(tmp_path / "outside/42.swc"), "link/42.ply"]
    (output / "provenance.json").write_text(json.dumps(record))
    export(Snapshot(bars, config), Export.SWC, output, overwrite=True)
    assert read_tree(tmp_path / "outside") == USER_FILES


def test_an_interrupted_replacement_is_marked_and_can_be_repeated(bars, config, tmp_path, monkeypatch):
    export(Snapshot(bars, config), Export.SWC, output := tmp_path / "output")
    replace = Path.replace

    def interrupt_replace(path, target):
        if target.name == f"{BIG + 5}.ply":
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupt_replace)
        export(Snapshot(bars, config), Export.PLY, output, overwrite=True)
    assert json.loads((output / "provenance.json").read_bytes())["incomplete"]
    monkeypatch.chdir(output)
    export(Snapshot(bars, config, chosen=(BIG + 1,)), Export.OBJ, Path(), overwrite=True)
    assert {path.name for path in output.iterdir()} == {f"{BIG + 1}.obj", "provenance.json"}


def test_a_file_export_replaces_its_own_sidecars(bars, config, tmp_path):
    export(Snapshot(bars, config), Export.LABELS, output := tmp_path / "output/volume.tif")
    assert (output.parent / "volume.tif.fiji.tif").exists()
    output.with_name("volume.tif.txt").write_text("notes")
    export(Snapshot(bars, config), Export.IMAGE, output, overwrite=True)
    assert read_tree(output.parent).keys() == {"volume.tif", "volume.tif.provenance.json", "volume.tif.txt"}
