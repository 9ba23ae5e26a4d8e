"""Class tables and SWC files, as people save them."""

import gzip
import tarfile
import zipfile

import numpy as np
import pytest

from pathfinder_engine.core.classes import read_class_table
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.swc import holds_swc, read_swc
from tests.support import BIG

NAMES = ("axon", "myelinated_axon")
SWC = "1 1 10 20 30 2 -1\n2 2 10 20 34 1 1\n7 2 13 20 34 1 2\n"


@pytest.mark.parametrize(
    "text",
    [
        f"id,class\n{BIG},axon\n7,myelinated_axon\n",
        f'\ufeffMy classes;;\r\n;;\r\nNote;"Class";Supervoxel ID\r\n'
        f'"a;b";AXON ;{BIG}\r\n;;\r\n;Myelinated axon;7\r\n;;9',
        f"neuron_id\tclass\n\n {BIG}\taxon\n7\tmyelinated_axon\n7\tmyelinated_axon\n",
    ],
)
def test_class_tables_read_alike(tmp_path, text):
    (tmp_path / "classes.csv").write_bytes(text.encode())
    assert read_class_table(str(tmp_path / "classes.csv"), NAMES) == {BIG: 1, 7: 2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,class\n9.23E+18,axon", "Line 2 .* not a segment ID"),
        ("id,class\n\n1,glia", "Line 3 .* not one of"),
        ("id,class\n1,axon\n1,myelinated_axon", "two classes"),
        ("supervoxel_id,neuron_id,class\n1,1,axon", "2 columns of IDs"),
        ("1,axon", "header"),
    ],
)
def test_a_bad_class_table_names_the_cause(tmp_path, text, cause):
    (tmp_path / "classes.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_class_table(str(tmp_path / "classes.csv"), NAMES)


def test_swc_files_read_alike_from_a_folder_or_an_archive(tmp_path):
    (folder := tmp_path / "traced").mkdir()
    (folder / "a.swc").write_text(f"# comment\n{SWC}")
    (folder / "b.SWC").write_bytes(
        f"\ufeffid,type,x,y,z,r,parent\n\n{SWC.replace(' ', ',')}".replace("\n", "\r\n").encode()
    )
    (folder / "._a.swc").write_bytes(b"\0\5\26\7")
    with tarfile.open(tmp_path / "traced.tar.xz", "w:xz") as archive:
        archive.add(folder, "traced")
    tracings = [*read_swc(str(folder), (40, 8, 4)), *read_swc(str(tmp_path / "traced.tar.xz"), (40, 8, 4))]
    assert len(tracings) == 4
    for tracing in tracings:
        assert tracing.nodes_nm.tolist() == [[1200, 160, 40], [1360, 160, 40], [1360, 160, 52]]
        assert tracing.edges.tolist() == [[1, 0], [2, 1]]
    fine = tracings[0].subdivided(50)
    lengths_nm = np.linalg.norm(np.subtract(*fine.nodes_nm[fine.edges.T]), axis=1)
    assert sorted(lengths_nm) == pytest.approx([12, 40, 40, 40, 40])


@pytest.mark.parametrize(
    ("extra", "cause"), [("8 2 1 1", "Line 4"), ("8 2 1 1 1 1 5", "parent 5"), ("7 2 1 1 1 1 1", "repeats")]
)
def test_a_bad_swc_file_names_the_cause(tmp_path, extra, cause):
    (tmp_path / "a.swc").write_text(SWC + extra)
    with pytest.raises(InputError, match=cause):
        read_swc(str(tmp_path / "a.swc"), (1, 1, 1))


def create_nml(parameters, x):
    nodes = "".join(f'<node id="{node}" radius="2" x="{x + node}" y="{x}" z="{x}"/>' for node in (0, 1))
    return (
        f'<things><parameters>{parameters}<scale x="4" y="8" z="40"/></parameters>'
        f'<thing><nodes>{nodes}</nodes><edges><edge source="0" target="1"/></edges></thing></things>'
    )


@pytest.mark.parametrize(
    ("parameters", "x", "radius_nm"),
    [
        ("", 0, 2),
        ('<createdin version="4.1.2"/>', 1, 8),
        ('<lastsavedin version="5.1"/><nodes_0_based/>', 0, 8),
        ('<createdin version="5.0"/><node_position_numbering index_origin="0"/>', 0, 8),
    ],
)
@pytest.mark.parametrize("member", ["task/tracing.nml", "annotation.xml"])
def test_zipped_nml_has_the_index_origin_of_its_writer(tmp_path, parameters, x, radius_nm, member):
    with zipfile.ZipFile(path := tmp_path / "annotation.k.zip", "w") as archive:
        archive.writestr(member, create_nml(parameters, x))
        archive.writestr("__MACOSX/task/._tracing.nml", b"\0\5")
        archive.writestr("data.zip", b"")
    for source in (str(path), str(tmp_path)):
        (tracing,) = read_swc(source, (1, 1, 1))
        assert holds_swc(source)
        assert tracing.nodes_nm.tolist() == [[20, 4, 2], [20, 4, 6]] and tracing.radii_nm.tolist() == [radius_nm] * 2
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="not a readable"):
        read_swc(str(path), (1, 1, 1))


def test_gzipped_swc_with_decimal_commas_keeps_its_columns(tmp_path):
    (tmp_path / "a.swc.gz").write_bytes(gzip.compress(b"1 1 10,5 20 30 NaN -1\n2;2;1;2;3,25;1;1\n"))
    (tracing,) = read_swc(str(tmp_path / "a.swc.gz"), (1, 1, 1))
    assert tracing.nodes_nm.tolist() == [[30, 20, 10.5], [3.25, 2, 1]] and tracing.edges.tolist() == [[1, 0]]
    assert not holds_swc("cells.target.h5")
