"""Loads a config: `default.yaml`, overlaid by a named preset or the user's file."""

from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import ValidationError

from pathfinder_app.project import Project
from pathfinder_app.resources import CONFIGS
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.settings import PipelineSettings, Settings, Share, TrainingSettings
from probe_em.settings import TraceSettings

PRESETS = {path.stem: path for path in CONFIGS.glob("*.yaml")}


class WarningSettings(Settings):
    shape_below: Share


class Config(PipelineSettings):
    warnings: WarningSettings
    trace: TraceSettings
    training: TrainingSettings
    models: Path | None

    def for_project(self, project: Project) -> Self:
        """With the models that its proofreading has earned, unless others are named."""
        is_promoted = self.models is None and any(project.promoted_models.glob("*.safetensors"))
        return self.model_copy(update={"models": project.promoted_models}) if is_promoted else self


def load_config(name_or_file: str = "default", models: Path | None = None, classes: str | None = None) -> Config:
    path = PRESETS.get(name_or_file, Path(name_or_file))
    if not path.is_file():
        raise InputError(f"The config {name_or_file} is neither a file nor a preset ({', '.join(sorted(PRESETS))}).")
    try:
        values = _extended(path) | ({"models": models} if models else {})
        config = Config.model_validate(overlay(values, {"classes": {"source": classes}} if classes else None))
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            raise InputError(f"{path} has the unknown config key {key}.") from error
        raise InputError(f"{path} has a bad value for {key}: {problem['msg'].lower()}.") from error
    if config.models and not any(config.models.glob("*.safetensors")):
        raise InputError(f"{config.models} holds no checkpoints.")
    return config


def _extended(path: Path) -> dict[str, Any]:
    """A file's values, over those of the preset that it `extends`."""
    values = _read(path)
    if path == PRESETS["default"]:
        return values
    if (preset := str(values.pop("extends", "default"))) not in PRESETS:
        raise InputError(f"{path} extends {preset}, which is not a preset ({', '.join(sorted(PRESETS))}).")
    return dict(overlay(_extended(PRESETS[preset]), values))


def _read(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(f"{path} is not valid YAML{f' at line {mark.line + 1}' if mark else ''}.") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold settings as `key: value` lines.")
    return values


def overlay(base: Any, changes: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(changes, dict | None):
        return changes
    return base | {key: overlay(base.get(key), value) for key, value in (changes or {}).items()}
