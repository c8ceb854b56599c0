"""A recipe is a YAML file of training settings. The built-in ones are beside this module."""

from pathlib import Path
from typing import Any

from vqar_pipeline.core.files import read_yaml
from vqar_pipeline.errors import VqarError

DEFAULT_RECIPE = "robust"
BUILT_IN = {
    path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"), key=lambda p: p.stem)
}


def recipe_file(recipe: str) -> Path:
    path = BUILT_IN.get(recipe, Path(recipe))
    if not path.is_file():
        raise VqarError(f"{recipe} is not a file, nor one of the recipes: {', '.join(BUILT_IN)}.")
    return path


def read_recipe(recipe: str) -> dict[str, Any]:
    path = recipe_file(recipe)
    settings = read_yaml(path)
    if not isinstance(settings, dict):
        raise VqarError(f"{path} must hold `key: value` settings. `vqar recipes robust` shows one.")
    return settings | {"recipe": path.stem}


def default_run_name(recipe: str, seed: int) -> str:
    return seeded_name(recipe_file(recipe).stem, seed)


def seeded_name(name: str, seed: int) -> str:
    return f"{name}-seed{seed}" if seed else name
