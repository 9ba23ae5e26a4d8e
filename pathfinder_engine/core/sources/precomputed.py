"""Neuroglancer's precomputed volumes, sharded or not.

tensorstore reads the format as specified, and rejects damaged chunks. CloudVolume also writes other encodings, and
compressed chunk files with a suffix, which tensorstore would take for absent. Those are read chunk by chunk.
"""

import re
from functools import partial
from typing import Any

import numpy as np
import tensorstore as ts

from pathfinder_engine.core.errors import SourceError
from pathfinder_engine.core.geometry import Box, int3
from pathfinder_engine.core.sources.locations import KeyValueStore, local_path
from pathfinder_engine.core.sources.stored import Scales, SourceArray

MAX_REDIRECTS = 10
_TENSORSTORE_ENCODINGS = ("raw", "jpeg", "png", "compressed_segmentation")
_COMPRESSION_BY_SUFFIX = {"": None, ".gz": "gzip", ".br": "br", ".zstd": "zstd", ".xz": "xz", ".bz2": "bz2"}
_GZIP_MAGIC = b"\x1f\x8b\x08"


def read_info(store: KeyValueStore) -> tuple[KeyValueStore, dict[str, Any]]:
    """Return the volume's directory and its `info`, after following CloudVolume's `redirect` field."""
    for _ in range(MAX_REDIRECTS):
        target = (info := store.read_json("info")).get("redirect")
        if not target:
            return store, info
        if local_path(target) and not local_path(store.url):
            raise SourceError("its info redirects to a local path")
        if (redirected := KeyValueStore.from_source(target)).url == store.url:
            return store, info
        store = redirected
    raise SourceError(f"its info redirects more than {MAX_REDIRECTS} times")


def open_precomputed(store: KeyValueStore, info: dict[str, Any]) -> Scales:
    def open_scale(scale: dict[str, Any]) -> SourceArray | None:
        if "placeholder" in scale["key"]:  # CloudVolume's name for a scale that was never written.
            return None
        reader = _ScaleReader(store, info, scale)
        shape = (*reader.box.shape, info["num_channels"])
        return SourceArray(shape, reader.dtype, reader.read, "xyzc", scale["resolution"], reader.box.start)

    scales = sorted(info["scales"], key=lambda scale: float(np.prod(scale["resolution"])))
    return {scale["key"]: partial(open_scale, scale) for scale in scales}


class _ScaleReader:
    """Reads one scale. Its boxes are x,y,z, and its arrays are x,y,z,channel."""

    def __init__(self, store: KeyValueStore, info: dict[str, Any], scale: dict[str, Any]) -> None:
        self.box = Box.of_shape(scale["size"], scale.get("voxel_offset", (0, 0, 0)))
        self.dtype = np.dtype(info["data_type"])
        self._store, self._info, self._scale = store, info, scale
        self._chunk_shape, self._sharding = int3(scale["chunk_sizes"][0]), scale.get("sharding")
        self._chunks = store.kvstore / f"{scale['key']}/"
        self._suffixes = [""] if self._sharding else list(_COMPRESSION_BY_SUFFIX)
        if self._sharding:
            spec = {"driver": "neuroglancer_uint64_sharded", "base": self._chunks.spec(), "metadata": self._sharding}
            self._chunks = ts.KvStore.open(spec, context=store.context).result()
        self._tensor = None
        if scale["encoding"] in _TENSORSTORE_ENCODINGS and self.dtype.name not in ("int64", "float16", "float64"):
            self._tensor = self._open_tensor(store.kvstore.spec(), scale, store.context)

    def _open_tensor(self, kvstore: Any, scale: dict[str, Any], context: ts.Context) -> ts.TensorStore:
        """Open `scale` without parsing `info`, whose other scales may have encodings that tensorstore rejects."""
        keys = ("key", "size", "resolution", "voxel_offset", "encoding", "sharding")
        metadata = {key: scale[key] for key in keys if scale.get(key)} | {"chunk_size": scale["chunk_sizes"][0]}
        if scale["encoding"] == "compressed_segmentation":
            metadata["compressed_segmentation_block_size"] = scale["compressed_segmentation_block_size"]
        spec = {
            "driver": "neuroglancer_precomputed",
            "kvstore": kvstore,
            "multiscale_metadata": {"type": "image"} | {key: self._info[key] for key in ("data_type", "num_channels")},
            "scale_metadata": metadata,
            "fill_missing_data_reads": False,
        }
        return ts.open(spec, open=True, assume_metadata=True, context=context).result()

    def read(self, slices: tuple[slice, ...]) -> np.ndarray:
        start = np.add(self.box.start, [it.start for it in slices[:3]])
        box = Box.of_shape([it.stop - it.start for it in slices[:3]], start)
        if self._tensor is not None and not self._suffixes[0]:
            try:
                return self._tensor[tuple(map(slice, box.start, box.stop))].read().result()
            except ValueError as error:
                if not re.match("NOT_FOUND|FAILED_PRECONDITION|INVALID_ARGUMENT|DATA_LOSS", str(error)):
                    raise
        return self._read_chunks(box)

    def _read_chunks(self, box: Box) -> np.ndarray:
        voxels = np.zeros((*box.shape, self._info["num_channels"]), self.dtype, "F")
        missing = list(self.box.tiles(self._chunk_shape, box))
        for suffix in self._suffixes.copy():
            reads = {chunk: self._chunks.read(self._get_key(chunk) + suffix.encode()) for chunk in missing}
            found = {chunk: read.result().value for chunk, read in reads.items() if read.result().state == "value"}
            for chunk, content in found.items():
                part = chunk.intersect(box)
                voxels[part.slices_in(box)] = self._decode_file(chunk, content, suffix)[part.slices_in(chunk)]
            missing = [chunk for chunk in missing if chunk not in found]
            if found:  # Try this suffix first from now on.
                self._suffixes.sort(key=suffix.__ne__)
        if missing:
            self._store.require_key("info")
        return voxels

    def _get_key(self, chunk: Box) -> bytes:
        if not self._sharding:
            return chunk.name.encode()
        from cloudvolume.datasource.precomputed.common import compressed_morton_code

        index = np.subtract(chunk.start, self.box.start) // self._chunk_shape
        return int(compressed_morton_code(index, np.ceil(np.divide(self.box.shape, self._chunk_shape)))).to_bytes(8)

    def _decode_file(self, chunk: Box, content: bytes, suffix: str) -> np.ndarray:
        from cloudfiles.compression import decompress  # Slow to import.

        # A download from a bucket keeps a chunk's gzip and loses its Content-Encoding. Raw voxels can begin alike.
        compressions = ["gzip", None] if content.startswith(_GZIP_MAGIC) else [None]
        cause = None
        for compression in [_COMPRESSION_BY_SUFFIX[suffix]] if suffix else compressions:
            try:
                if content and (encoded := decompress(content, compression)):
                    return self._decode_chunk(chunk, encoded)
            except Exception as error:  # Each codec has its own exception type.
                cause = error
        raise SourceError(f"its chunk {chunk.name}{suffix} is damaged") from cause

    def _decode_chunk(self, chunk: Box, content: bytes) -> np.ndarray:
        encoding, shape = self._scale["encoding"], (*chunk.shape, self._info["num_channels"])
        if self._tensor is not None:
            # CloudVolume's decoders do not check bounds, so tensorstore decodes the chunk as a volume in memory.
            scale = self._scale | {"key": "chunk", "size": chunk.shape, "voxel_offset": chunk.start, "sharding": None}
            context = ts.Context()
            ts.KvStore.open("memory://", context=context).result().write(f"chunk/{chunk.name}", content).result()
            return self._open_tensor("memory://", scale, context).read().result()
        from cloudvolume.chunks import decode

        # fpzip reads past the end of a truncated chunk, in which case the bytes that follow change the result.
        paddings = [byte * 8 * chunk.voxels * shape[3] for byte in (b"\0", b"\x80")]
        first, *others = (
            np.asarray(decode(content + padding, encoding, shape, self.dtype)).reshape(shape)
            for padding in (paddings if encoding in ("fpzip", "kempressed") else [b""])
        )
        if not all(np.array_equal(first, other, equal_nan=True) for other in others):
            raise ValueError("truncated")
        return first
