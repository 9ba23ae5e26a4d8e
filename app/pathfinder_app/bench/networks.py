"""Each network as the pipeline runs it, beside eager PyTorch at its defaults with a batch of one.

Weights and inputs are random. The device's limit is the rate at which it multiplies large matrices.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from pathfinder_app.bench.figures import Figure, seconds_each
from pathfinder_app.bench.setting import Setting
from pathfinder_app.config import Config, load_config
from pathfinder_engine.ffn.model import Ffn
from pathfinder_engine.learning.device import (
    BYTES_PER_VOXEL,
    CPU,
    choose_device,
    fitting,
    inference_dtype,
    mixed_precision,
)
from pathfinder_engine.learning.trunk import OFFSETS, WINDOW, Trunk
from pathfinder_engine.sense.model import Sense
from pathfinder_engine.shape.model import ShapeNet
from pathfinder_engine.shape.scoring import batch_size

BUDGET_S = 2.0
NETWORKS: dict[str, tuple[Any, ...]] = {"default": (Trunk, Ffn, Sense, ShapeNet), "paper": (Ffn, Sense, ShapeNet)}


@dataclass(frozen=True)
class Calls:
    eager: Callable[[Any], object]  # One item.
    ours: Callable[[Any], object]  # A batch.
    batch: int
    unit: str


def calls_of(network: Any, config: Config) -> Calls:
    spec, device = network.spec, network.device
    noise = partial(torch.rand, device=device)
    if isinstance(network, Trunk):
        window = noise(1, *WINDOW)
        return Calls(lambda it: it(window), lambda it: _in_half(it, window), 1, "windows/s")
    if isinstance(network, ShapeNet):
        clouds = noise(size := batch_size(network, config.shape), spec.points, 3)
        return Calls(
            lambda it: it(clouds[:1], it.group(clouds[:1])), lambda it: it.plausibility(clouds, 1), size, "clouds/s"
        )
    least = config.sense.queries.batch_size if isinstance(network, Sense) else config.ffn.flood.objects_per_window
    size, view = fitting(device, BYTES_PER_VOXEL * math.prod(spec.field_of_view), least), spec.field_of_view
    image, mask = noise(size, *view), noise(size, *view)
    affinities = (255 * noise(size, len(OFFSETS) * spec.reads_trunk, *view)).byte()
    if isinstance(network, Ffn):
        return Calls(
            lambda it: it(image[:1], affinities[:1], mask[:1]),
            lambda it: it.predict(image, affinities, mask, False),
            size,
            "steps/s",
        )
    scenes, segments = network.scene(image, affinities).to(inference_dtype(device)).contiguous(), mask > 0.5
    return Calls(
        lambda it: it(image[:1], affinities[:1], segments[:1]), lambda it: it.masks(scenes, segments), size, "queries/s"
    )


def _in_half(network: Trunk, window: torch.Tensor) -> torch.Tensor:
    with mixed_precision(network.device):
        return network(window)


def measure(setting: Setting) -> list[Figure]:
    device = choose_device(setting.device)

    def rate(work: Callable[[], object]) -> float:
        def to_the_end() -> None:
            work()
            torch.get_device_module(device).synchronize()

        return 1 / seconds_each(to_the_end, BUDGET_S * setting.scale)[0]

    side = 1024 if device == CPU else 8192
    matrix, memory = (
        torch.rand(side, side, device=device).to(inference_dtype(device)),
        torch.ones(2, 2**26, device=device),
    )
    limit = 2 * side**3 * rate(lambda: matrix @ matrix)
    figures = [
        Figure(f"The device multiplies {str(matrix.dtype).removeprefix('torch.')} matrices", limit / 1e9, "GFLOP/s"),
        Figure("It copies memory", memory.nbytes * rate(lambda: memory[0].copy_(memory[1])) / 1e9, "GB/s"),
    ]
    # The published networks take minutes on a CPU.
    for preset, kinds in list(NETWORKS.items())[: 1 + (setting.scale >= 1)]:
        config = load_config(preset)
        for done, kind in enumerate(kinds):
            setting.progress(f"Networks, {preset}", done, len(kinds))
            plain = (
                kind(kind.spec_type.model_validate(getattr(config.training, kind.kind).networks[0])).to(device).eval()
            )
            figures += _compared(plain, config, preset, rate, limit)
    return figures


def _compared(
    plain: Any, config: Config, preset: str, rate: Callable[[Callable[[], object]], float], limit: float
) -> list[Figure]:
    name, calls, on_gpu = f"{preset} {plain.kind}", calls_of(plain, config), plain.device != CPU
    tuned = copy.deepcopy(plain).for_inference()
    with torch.no_grad():
        with FlopCounterMode(display=False) as counter:
            calls.eager(plain)
        eager, ours = rate(partial(calls.eager, plain)), calls.batch * rate(partial(calls.ours, tuned))
    target = 5000 if on_gpu and name == "default sense" else None
    return [
        Figure(
            f"{name}, batch of {calls.batch}", ours, calls.unit, baseline=eager, baseline_name="eager", at_least=target
        ),
        Figure(f"{name}, against eager", ours / eager, "x", at_least=5 if on_gpu and preset == "paper" else None),
        Figure(f"{name}, of the device's limit", 100 * counter.get_total_flops() * ours / limit, "%"),
    ]
