"""Reads skeletons from a file, a directory, or a zip or tar archive. Each SWC file or NML tree is one neuron."""

import gzip
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from lzma import LZMAError
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from pathfinder_engine.core.errors import InputError, first_line
from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.core.sources.stored import NM_PER_UNIT

# The standard's structure types, by the class names that they stand for.
TYPES = {"soma": (1,), "axon": (2,), "dendrite": (3, 4)}
MOST_NODES = 20_000_000
# KNOSSOS names the NML inside a .k.zip archive annotation.xml.
_SKELETON_NAME = re.compile(r"(?!\.).*\.(swc|nml)(\.gz)?|annotation\.xml", re.IGNORECASE)
_TAR_NAME = re.compile(r".*\.(tar(\.(gz|bz2|xz))?|tgz)", re.IGNORECASE)


@dataclass(frozen=True)
class Tracing:
    name: str
    nodes_nm: np.ndarray
    radii_nm: np.ndarray
    types: np.ndarray
    edges: np.ndarray  # A node, then its parent.

    def subdivided(self, longest_nm: float) -> "Tracing":
        """With nodes added along every edge that is longer than this."""
        child, parent = self.edges.T
        lengths_nm = np.linalg.norm(self.nodes_nm[child] - self.nodes_nm[parent], axis=1)
        if lengths_nm.sum() / longest_nm > MOST_NODES:
            raise InputError(f"{self.name} would be {lengths_nm.sum() / 1e9:.1f} m long; check --swc-unit.")
        added = np.maximum(np.ceil(lengths_nm / longest_nm).astype(int) - 1, 0)
        edge, firsts = np.repeat(np.arange(len(added)), added), np.cumsum(added) - added
        step, new = np.arange(len(edge)) - firsts[edge] + 1, len(self.types) + np.arange(len(edge))
        share = step / (added[edge] + 1)

        def extended(values: np.ndarray) -> np.ndarray:
            return np.r_[values, values[child[edge]] + ((values[parent] - values[child])[edge].T * share).T]

        from_old = np.stack([child, np.where(added > 0, len(self.types) + firsts, parent)], axis=1)
        from_new = np.stack([new, np.where(step < added[edge], new + 1, parent[edge])], axis=1)
        types = np.r_[self.types, self.types[child[edge]]]
        return Tracing(self.name, extended(self.nodes_nm), extended(self.radii_nm), types, np.r_[from_old, from_new])


def holds_swc(source: str) -> bool:
    """Return whether `source` names skeletons rather than a label volume."""
    path = Path(source).expanduser()
    return any(map(_is_skeleton_source, path.iterdir())) if path.is_dir() else _is_skeleton_source(path)


def read_swc(source: str, unit_nm: Float3) -> list[Tracing]:
    """`unit_nm` is the z, y, x length of one unit in SWC files. Radii are taken to be in the unit of x."""
    path = Path(source).expanduser()
    paths = sorted(filter(_is_skeleton_source, path.iterdir())) if path.is_dir() else [path]
    path.stat()  # Reports a missing file as such.
    neurons = []
    for file_path in paths:
        try:
            for name, content in _read_files(file_path):
                text = gzip.decompress(content) if name.lower().endswith(".gz") else content
                is_swc = name.lower().endswith((".swc", ".swc.gz"))
                neurons += [_parse_swc(name, text, unit_nm)] if is_swc else _parse_nml(name, text)
        # zipfile raises RuntimeError for an encrypted member or an unknown compression method.
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, LZMAError, EOFError, OSError, RuntimeError) as error:
            raise InputError(
                f"{file_path} is not a readable SWC or NML file, or a zip or tar archive of them: {first_line(error)}."
            ) from error
    if not any(len(neuron.edges) for neuron in neurons):
        raise InputError(f"{source} holds no skeleton with two joined nodes.")
    return [neuron for neuron in neurons if len(neuron.edges)]


def _is_skeleton_source(path: Path) -> bool:
    is_archive = path.suffix.lower() == ".zip" or _TAR_NAME.fullmatch(path.name) is not None
    return (is_archive and not path.name.startswith(".")) or _SKELETON_NAME.fullmatch(path.name) is not None


def _read_files(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of a skeleton file, or of each one in an archive."""
    if _SKELETON_NAME.fullmatch(path.name):
        yield path.name, path.read_bytes()
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zip_archive:
            for entry in zip_archive.infolist():
                if not entry.is_dir() and _SKELETON_NAME.fullmatch(name := Path(entry.filename).name):
                    yield name, zip_archive.read(entry)
    else:
        with tarfile.open(path) as tar_archive:
            for member in tar_archive:
                is_skeleton = member.isfile() and _SKELETON_NAME.fullmatch(name := Path(member.name).name)
                if is_skeleton and (file := tar_archive.extractfile(member)):
                    yield name, file.read()


def _split_fields(line: str) -> list[str]:
    """Split an SWC line. Where spaces or semicolons separate all seven fields, a comma is a decimal mark."""
    line = line.partition("#")[0].replace(";", " ").replace('"', " ")
    if "," in line and len(fields := line.replace(", ", " ").split()) >= 7:
        return [field.replace(",", ".") for field in fields]
    return line.replace(",", " ").split()


def _parse_swc(name: str, content: bytes, unit_nm: Float3) -> Tracing:
    rows = []
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
        if fields := _split_fields(line):
            try:
                rows.append([float(fields[column]) for column in range(7)])
            except (ValueError, IndexError):
                if rows or fields[0][0].isdigit():  # Text above the first node is a title or a header.
                    raise InputError(f"Line {number} of {name} is not `id type x y z radius parent`.") from None
    table = np.array(rows).reshape(-1, 7)
    table[np.isnan(table[:, 5]), 5] = 0  # An unknown radius.
    row_of = {node: row for row, node in enumerate(table[:, 0].tolist())}
    if len(row_of) < len(table) or not np.isfinite(table).all():
        raise InputError(f"{name} repeats a node's ID, or has a value that is not finite.")
    if orphans := {parent for parent in table[:, 6].tolist() if parent > 0} - row_of.keys():
        raise InputError(f"{name} names the parent {min(orphans):.0f}, which is not one of its nodes.")
    parent_rows = (row_of.get(parent, row) for row, parent in enumerate(table[:, 6].tolist()))
    edges = [(row, parent_row) for row, parent_row in enumerate(parent_rows) if parent_row != row]
    nodes_nm, radii_nm = table[:, 4:1:-1] * unit_nm, table[:, 5] * unit_nm[2]
    return Tracing(name, nodes_nm, radii_nm, table[:, 1].astype(int), np.array(edges, np.int64).reshape(-1, 2))


def _parse_nml(name: str, content: bytes) -> list[Tracing]:
    """Nodes are voxels of the scale that the file states. Radii are in nm, or in voxels of x if KNOSSOS wrote them."""
    try:
        root = ElementTree.fromstring(content)
        (scale,) = root.iterfind("parameters/scale")
        size_nm = np.array([float(scale.attrib[axis]) for axis in "zyx"]) * NM_PER_UNIT[scale.get("unit", "nm")]
        is_knossos = any(root.find(f"parameters/{tag}") is not None for tag in ("createdin", "lastsavedin"))
        index_origin, radius_unit_nm = _get_index_origin(root, is_knossos), size_nm[2] if is_knossos else 1.0
        trees = []
        for tree in root.iter("thing"):
            nodes = [node.attrib for node in tree.iter("node")]
            row_of = {node["id"]: row for row, node in enumerate(nodes)}
            voxels = np.array([[node[axis] for axis in "zyx"] for node in nodes], float).reshape(-1, 3) - index_origin
            if len(row_of) < len(nodes) or not np.isfinite(voxels * size_nm).all():
                raise InputError(f"{name} repeats a node's ID, or has a value that is not finite.")
            edges = [(row_of[edge.attrib["target"]], row_of[edge.attrib["source"]]) for edge in tree.iter("edge")]
            radii_nm = np.array([node.get("radius", 0) for node in nodes], float) * radius_unit_nm
            types = np.zeros(len(nodes), int)
            trees.append(Tracing(name, (voxels + 0.5) * size_nm, radii_nm, types, np.array(edges, int).reshape(-1, 2)))
    except (ElementTree.ParseError, ValueError, KeyError) as error:
        raise InputError(f"{name} is not NML with a scale, nodes, and edges between those nodes.") from error
    return trees


def _get_index_origin(root: ElementTree.Element, is_knossos: bool) -> int:
    """Return the coordinate of the first voxel: 0 in webKnossos, and 1 in KNOSSOS unless the parameters say 0."""
    if root.find("parameters/nodes_0_based") is not None:
        return 0
    numbering = root.find("parameters/node_position_numbering")
    return int(is_knossos) if numbering is None else int(numbering.attrib["index_origin"])
