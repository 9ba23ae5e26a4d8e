"""Loads SAM 2.1 of any size, at any input size: from the Hugging Face hub, a folder, or a Meta `.pt` checkpoint."""

from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import Sam2VideoConfig, Sam2VideoModel

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.learning.device import has_bfloat16
from probe_em.neurosam.meta_format import read_checkpoint


def load_sam2(source: str, input_px: int, device: torch.device) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    path = Path(source).expanduser()
    if path.suffix.lower() in (".pt", ".pth"):
        model = _from_meta(path, input_px)
    else:  # A repository ID is not a path: on Windows, `Path` would turn its slash into a backslash.
        model = _from_hub(str(path) if path.is_dir() else source, input_px)
    return model.to(device).eval()


def store_in_bfloat16(model: Any) -> None:
    """Saves autocast from converting the large weights again on every call."""
    if has_bfloat16(model.device):
        for module in model.modules():
            if isinstance(module, torch.nn.Linear):
                module.weight.data = module.weight.data.bfloat16()


def _at_input_size(config: Any, input_px: int) -> Any:
    config.image_size = config.prompt_encoder_config.image_size = input_px
    config.vision_config.backbone_config.image_size = [input_px, input_px]
    config.vision_config.backbone_feature_sizes = [[input_px // stride] * 2 for stride in (4, 8, 16)]
    config.memory_attention_rope_feat_sizes = [input_px // 16] * 2
    return config


def _from_meta(path: Path, input_px: int) -> Any:
    if not path.is_file():
        raise InputError(f"The SAM 2 checkpoint {path} does not exist; check trace.model.")
    config, weights = read_checkpoint(path)
    model = Sam2VideoModel(_at_input_size(config, input_px))
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"{path} does not hold a whole SAM 2.1 video model.") from error
    return model


def _pretrained(source: str, input_px: int, **options: Any) -> Any:
    config = _at_input_size(Sam2VideoConfig.from_pretrained(source, **options), input_px)
    model, report = Sam2VideoModel.from_pretrained(source, config=config, output_loading_info=True, **options)
    if report["missing_keys"]:
        raise InputError(f"{source} does not hold a whole SAM 2.1 video model.")
    return model


def _from_hub(source: str, input_px: int) -> Any:
    try:
        try:  # Once downloaded, it loads without the network.
            return _pretrained(source, input_px, local_files_only=True)
        except (OSError, InputError):
            return _pretrained(source, input_px)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The SAM 2 weights {source} could not be loaded; connect to the internet once, "
            "or download them with `hf download` and set trace.model to that folder."
        ) from error
