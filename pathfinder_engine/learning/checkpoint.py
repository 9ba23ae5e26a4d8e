"""A checkpoint is a safetensors file whose header holds everything needed to use its weights.

`spec` rebuilds the network (architecture, voxel size, normalisation); `provenance` says how it was trained.
"""

import json
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch.nn.utils import fuse_conv_bn_eval, fuse_linear_bn_eval

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.files import atomic_path
from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.core.memory import keep_freed_memory
from pathfinder_engine.learning.convolution import Convolution

FORMAT_VERSION = 1


class Network(torch.nn.Module):
    """A module that its `spec` alone rebuilds."""

    kind: ClassVar[str]
    spec_type: ClassVar[type[BaseModel]]

    def __init__(self, spec: Any) -> None:
        super().__init__()
        self.spec = spec

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def grid(self) -> Grid:
        return Grid(self.spec.voxel_size_nm)

    def for_inference(self) -> Self:
        """Fold each normalisation into the layer before it. The network cannot be trained afterwards."""
        keep_freed_memory()
        for layers in [module for module in self.modules() if isinstance(module, torch.nn.Sequential)]:
            match list(layers):
                case [torch.nn.Conv3d() as convolution, torch.nn.BatchNorm3d() as norm]:
                    layers[0], layers[1] = fuse_conv_bn_eval(convolution, norm), torch.nn.Identity()
                case [torch.nn.Linear() as linear, torch.nn.BatchNorm1d() as norm]:
                    layers[0], layers[1] = fuse_linear_bn_eval(linear, norm), torch.nn.Identity()
        for module in self.modules():
            if isinstance(module, Convolution):
                module.freeze()
        return self

    def save(self, path: Path, provenance: dict[str, Any], kernels: torch.dtype = torch.float16) -> None:
        header = {
            "format_version": str(FORMAT_VERSION),
            "kind": self.kind,
            "spec": self.spec.model_dump_json(),
            "provenance": json.dumps(provenance),
        }
        # Scales and running statistics keep their range.
        tensors = {
            name: (tensor.to(kernels) if tensor.ndim > 1 else tensor).cpu().contiguous()
            for name, tensor in self.state_dict().items()
        }
        with atomic_path(path) as draft:
            draft.write_bytes(save(tensors, header))

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        try:
            with safe_open(path, "pt") as stored:
                header, tensors = stored.metadata() or {}, stored.get_tensors()
        except (OSError, SafetensorError) as error:
            raise InputError(f"{path} is not a readable checkpoint: {error}.") from error
        if header.get("kind") != cls.kind:
            raise InputError(f"{path} is not a {cls.kind} checkpoint.")
        if int(header["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer release of Pathfinder; upgrade to use it.")
        network = cls(cls.spec_type.model_validate_json(header["spec"]))
        network.load_state_dict(tensors)
        return network.to(device).eval()
