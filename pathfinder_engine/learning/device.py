"""Where networks run, and in what precision."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

import numpy as np
import torch

from pathfinder_engine.core.errors import InputError

CPU = torch.device("cpu")
LARGEST_BATCH = 256
MEMORY_SHARE = 0.1  # For one batch, or for the FFN's canvases. Threads, graphs and other workers need room too.
BYTES_PER_VOXEL = 512  # What a 3D network holds at most while it infers, roughly.
TOO_LITTLE_MEMORY = "The GPU has too little free memory even for a batch of one; free some, or use --device cpu."


def choose_device(name: str) -> torch.device:
    """Resolve `auto`, `cpu` or `cuda`."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("CUDA was asked for, but PyTorch sees no GPU; use --device cpu.")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def inference_dtype(device: torch.device) -> torch.dtype:
    if has_bfloat16(device):
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" else torch.float32


def mixed_precision(device: torch.device, wanted: bool = True) -> AbstractContextManager[object]:
    """The range of float16, which older GPUs have, is too small for gradients."""
    dtype = inference_dtype(device)
    if not wanted or dtype == torch.float32 or (dtype == torch.float16 and torch.is_grad_enabled()):
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype, cache_enabled=device.type == "cpu")  # A CUDA graph must not use a cache.


def fitting(device: torch.device, bytes_each: float, least: int, most: int = LARGEST_BATCH) -> int:
    """How many things to hold at once: `least` on a CPU, and on a GPU what a share of its memory has room for."""
    if device.type != "cuda":
        return least
    room = MEMORY_SHARE * torch.cuda.get_device_properties(device).total_memory
    return max(least, min(int(room // bytes_each), most))


def within_memory(predict: Callable[..., torch.Tensor], *batches: torch.Tensor) -> torch.Tensor:
    """`predict` on batches of one length, in halves for as long as the GPU runs out of memory."""
    with suppress(torch.OutOfMemoryError):  # Leaving the handler first frees what the failed attempt held.
        return predict(*batches)
    if len(batches[0]) == 1:
        raise InputError(TOO_LITTLE_MEMORY)
    halves = zip(*(batch.tensor_split(2) for batch in batches), strict=True)
    return torch.cat([within_memory(predict, *half) for half in halves])


def on_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """On a CPU it shares the array's memory where it can."""
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)


def usable_cores() -> int:
    """PyTorch's own count, which respects CPU affinity and OMP_NUM_THREADS."""
    return torch.get_num_threads()


def use_threads(count: int) -> None:
    """Workers must share the cores out: threads that compete for one spin, and run ten times slower."""
    torch.set_num_threads(count)
