"""Reads Meta's own `.pt` checkpoints of SAM 2.1, whose tensors `transformers` knows by other names."""

import pickle
import re
from pathlib import Path
from typing import Any

import torch
from transformers import Sam2VideoConfig

from pathfinder_engine.core.errors import InputError

# By the number of encoder blocks: the first stage's width and heads, blocks per stage, global blocks,
# the side of the position embedding, and each stage's window.
_SIZES = {
    12: (96, 1, [1, 2, 7, 2], [5, 7, 9], 7, [8, 4, 14, 7]),
    16: (96, 1, [1, 2, 11, 2], [7, 10, 13], 7, [8, 4, 14, 7]),
    24: (112, 2, [2, 3, 16, 3], [12, 16, 20], 14, [8, 4, 14, 7]),
    48: (144, 2, [2, 6, 36, 4], [23, 33, 43], 7, [8, 4, 16, 8]),
}
_PERCEPTRON = r"(obj_ptr_proj|_head|_mlps\.\d)\.layers\."
# Applied in order.
_RENAMES = {
    r"^image_encoder\.trunk": "vision_encoder.backbone",
    r"^image_encoder\.(neck\.convs\.\d)\.conv": r"vision_encoder.\1",
    r"patch_embed\.proj": "patch_embed.projection",
    r"^sam_": "",
    r"(mlp)\.layers\.0": r"\1.proj_in",
    r"(mlp)\.layers\.1": r"\1.proj_out",
    f"{_PERCEPTRON}0": r"\1.proj_in",
    f"{_PERCEPTRON}2": r"\1.proj_out",
    f"{_PERCEPTRON}1": r"\1.layers.0",
    r"\.norm": ".layer_norm",
    r"^memory_encoder\.out_proj": "memory_encoder.projection",
    r"\.out_proj": ".o_proj",
    r"pix_feat_proj": "feature_projection",
    r"\.fuser": ".memory_fuser",
    r"dwconv": "depthwise_conv",
    r"pwconv": "pointwise_conv",
    r"gamma$": "scale",
    r"encoder\.12\.": "final_conv.",
    **{rf"encoder\.{3 * layer}\.": f"layers.{layer}.conv." for layer in range(4)},
    **{rf"encoder\.{3 * layer + 1}\.": f"layers.{layer}.layer_norm." for layer in range(4)},
    **{rf"mask_downscaling\.{3 * layer}": f"mask_embed.conv{layer + 1}" for layer in range(3)},
    **{rf"mask_downscaling\.{3 * layer + 1}": f"mask_embed.layer_norm{layer + 1}" for layer in range(2)},
    r"output_upscaling\.0": "upscale_conv1",
    r"output_upscaling\.1": "upscale_layer_norm",
    r"output_upscaling\.3": "upscale_conv2",
    r"pe_layer\.positional_encoding_gaussian_matrix": "shared_embedding.positional_embedding",
    r"^maskmem_tpos_enc": "memory_temporal_positional_encoding",
    r"^no_mem_embed": "no_memory_embedding",
    r"^no_mem_pos_enc": "no_memory_positional_encoding",
    r"^no_obj_embed_spatial": "occlusion_spatial_embedding_parameter",
    r"^no_obj_ptr": "no_object_pointer",
    r"^obj_ptr_proj": "object_pointer_proj",
    r"^obj_ptr_tpos_proj": "temporal_positional_encoding_projection_layer",
}


def read_checkpoint(path: Path) -> tuple[Any, dict[str, torch.Tensor]]:
    """The config and weights of a bare state dict, or of one wrapped as `{"model": ...}`."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, IndexError, KeyError) as error:
        raise InputError(f"{path} is not a PyTorch file of plain weights.") from error
    state = stored.get("model", stored) if isinstance(stored, dict) else {}
    blocks = sum(str(name).endswith(".attn.qkv.weight") for name in state)
    if blocks not in _SIZES or "no_obj_embed_spatial" not in state:
        raise InputError(f"{path} is not a SAM 2.1 checkpoint in Meta's format.")
    weights = {_renamed(name): tensor for name, tensor in state.items()}
    points = [weights.pop(name) for name in sorted(weights) if ".point_embeddings." in name]
    weights["prompt_encoder.point_embed.weight"] = torch.cat(points)
    weights["shared_image_embedding.positional_embedding"] = weights[
        "prompt_encoder.shared_embedding.positional_embedding"
    ]
    return _config(*_SIZES[blocks]), weights


def _renamed(name: str) -> str:
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _config(width: int, heads: int, blocks: list[int], global_blocks: list[int], side: int, windows: list[int]) -> Any:
    widths = [width << stage for stage in range(4)]
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": width,
        "embed_dim_per_stage": widths,
        "num_attention_heads_per_stage": [heads << stage for stage in range(4)],
        "blocks_per_stage": blocks,
        "global_attention_blocks": global_blocks,
        "window_positional_embedding_background_size": [side, side],
        "window_size_per_stage": windows,
    }
    vision = {"model_type": "sam2_vision_model", "backbone_config": backbone, "backbone_channel_list": widths[::-1]}
    return Sam2VideoConfig(vision_config=vision)
