"""Runs a network's method on batches: in half precision and, on a GPU, as a CUDA graph.

A step of these small networks launches hundreds of kernels, which takes longer than running them. A graph is
recorded once for each shape and then launched whole, so the method must neither wait for the device nor read the host.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch

from pathfinder_engine.learning.device import mixed_precision

WARM_UP_CALLS = 2


@dataclass(frozen=True)
class Recording:
    graph: torch.cuda.CUDAGraph
    inputs: Sequence[torch.Tensor]
    output: torch.Tensor

    def replay(self, batches: Sequence[torch.Tensor]) -> torch.Tensor:
        """The rows beyond these batches keep what they last held, and their answers are dropped."""
        for held, batch in zip(self.inputs, batches, strict=True):
            held[: len(batch)].copy_(batch)
        self.graph.replay()
        return self.output[: len(batches[0])].clone()


_recordings: WeakKeyDictionary[torch.nn.Module, dict[Hashable, Recording]] = WeakKeyDictionary()
_one_at_a_time = threading.Lock()


def padded_length(length: int) -> int:
    """1, 2, 3, 4, 6, 8, 12 and so on: few graphs, and at most a third of a batch wasted."""
    step = 1 << max(length.bit_length() - 2, 0)
    return -(-length // step) * step


@torch.inference_mode()
def run_network(method: Any, *batches: torch.Tensor, half: bool = True, **options: Hashable) -> torch.Tensor:
    """`method` is bound to a network in evaluation mode, and the batches are on its device."""

    def call(*inputs: torch.Tensor) -> torch.Tensor:
        with mixed_precision(inputs[0].device, half):
            return method(*inputs, **options)

    if not batches[0].is_cuda:
        return call(*batches)
    length = padded_length(len(batches[0]))
    key = (method.__name__, half, *options.items(), length, *((it.shape[1:], it.dtype) for it in batches))
    with _one_at_a_time:
        known = _recordings.setdefault(method.__self__, {})
        if key not in known:
            inputs = [batch.new_zeros((length, *batch.shape[1:])) for batch in batches]
            known[key] = _record(call, inputs, next(iter(known.values()), None))
        return known[key].replay(batches)


def _record(call: Callable[..., torch.Tensor], inputs: list[torch.Tensor], earlier: Recording | None) -> Recording:
    """A network's graphs share their memory. That is safe because each output is copied before the next replay."""
    aside, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    aside.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(aside):
        for _ in range(WARM_UP_CALLS):
            call(*inputs)
    torch.cuda.current_stream().wait_stream(aside)
    with torch.cuda.graph(graph, earlier.graph.pool() if earlier else None, capture_error_mode="thread_local"):
        return Recording(graph, inputs, call(*inputs))
