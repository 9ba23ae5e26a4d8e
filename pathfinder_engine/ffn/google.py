"""Reads a checkpoint of Google's FFN v1.0 without TensorFlow.

Its `.index` file is an uncompressed LevelDB table that maps each variable's name to a protocol buffer, which gives
the variable's shape and its place in the `.data` file. Kernels are stored as (z, y, x, in, out).
"""

import io
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.ffn.model import Ffn, FfnSpec
from pathfinder_engine.learning.convstack import ConvStackSpec

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48
_SHAPE, _OFFSET, _SIZE = 2, 4, 5  # Fields of a variable's entry.
_VARIABLE = re.compile(r"seed_update/conv(?:(\d+)_([ab])|_lom)/(weights|biases)")
# A TensorFlow checkpoint does not say how it was run. These are the settings of the FIB-25 model.
FIB25_SETTINGS: dict[str, Any] = {
    "field_of_view": (33, 33, 33),
    "deltas": (8, 8, 8),
    "additive": True,
    "pad": 0.05,
    "move_threshold": 0.9,
    "seed_spacing": (3, 3, 3),
    "grey_levels": (128, 33),
}


def import_checkpoint(path: Path, voxel_size_nm: Float3) -> Ffn:
    """`path` is the checkpoint's prefix, either of its files, or a folder that holds just one."""
    indexes = sorted(path.glob("*.index")) or [Path(re.sub(r"(\.index|\.data-.*)?$", ".index", str(path), count=1))]
    if len(indexes) > 1:
        raise InputError(f"{path} holds {len(indexes)} checkpoints; name one of them.")
    index, data = indexes[0].read_bytes(), indexes[0].with_suffix(".data-00000-of-00001").read_bytes()
    try:
        state = dict(_parameters(index, data))
        features, blocks = len(state["logits.weight"][0]), len(state) // 4 - 1
        body = ConvStackSpec(features=features, blocks=blocks)
        network = Ffn(FfnSpec(voxel_size_nm=voxel_size_nm, body=body, **FIB25_SETTINGS))
        network.body.load_state_dict(state)
    except (LookupError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole TensorFlow checkpoint of an FFN v1.0.") from error
    return network.eval()


def _parameters(index: bytes, data: bytes) -> Iterator[tuple[str, torch.Tensor]]:
    for name, entry in _table(index):
        if not (found := _VARIABLE.fullmatch(name)):
            continue
        number, half, role = found.groups()
        fields = _fields(entry)
        shape = [_fields(axis)[1][0] for axis in _fields(fields[_SHAPE][0])[2]]
        values = np.frombuffer(data, "<f4", fields[_SIZE][0] // 4, sum(fields[_OFFSET])).reshape(shape)
        layer = "logits" if number is None else f"{'firsts' if half == 'a' else 'seconds'}.{number}"
        if role == "biases":
            yield f"{layer}.bias", torch.tensor(values)
        else:
            yield f"{layer}.weight", torch.tensor(values).permute(4, 3, 0, 1, 2)


def _varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in itertools.count(0, 7):
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value


def _fields(message: bytes) -> dict[int, list[Any]]:
    stream, fields = io.BytesIO(message), defaultdict[int, list[Any]](list)
    while stream.tell() < len(message):
        number, wire_type = divmod(_varint(stream), 8)
        size = _varint(stream) if wire_type == 2 else {0: 0, 1: 8, 5: 4}[wire_type]
        fields[number].append(stream.read(size) if wire_type else _varint(stream))
    return fields


def _table(file: bytes) -> Iterator[tuple[str, bytes]]:
    if not file.endswith(_MAGIC):
        raise ValueError("not a table")
    footer = io.BytesIO(file[-_FOOTER_BYTES:])
    _varint(footer), _varint(footer)  # The place of a block of filters, which comes first.
    for _, handle in _block(file, footer):
        yield from _block(file, io.BytesIO(handle))


def _block(file: bytes, handle: io.BytesIO) -> Iterator[tuple[str, bytes]]:
    """Each key shares its beginning with the one before. A list of restart points, and its length, end the block."""
    start = _varint(handle)
    block = file[start : start + _varint(handle)]
    stream, key = io.BytesIO(block), b""
    while stream.tell() < len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1):
        shared, fresh, size = (_varint(stream) for _ in range(3))
        key = key[:shared] + stream.read(fresh)
        yield key.decode("latin-1"), stream.read(size)
