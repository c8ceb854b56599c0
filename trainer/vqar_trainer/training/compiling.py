"""`torch.compile` for a model's repeated layers, where it pays and the methods allow it."""

import torch

from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, first_line
from vqar_trainer.training.objective import Objective

# Compiling takes about a minute, which a shorter run does not win back.
MIN_STEPS = 5000


def compile_layers(
    objective: Objective, wanted: bool | str, device: torch.device, total_steps: int
) -> None:
    obstacles = [method.name for method in objective.methods if not method.compilable]
    if wanted is True and obstacles:
        raise VqarError(f"The method {obstacles[0]} cannot be compiled. Set `compile` to auto.")
    if wanted == "auto":
        pays = device.type == "cuda" and total_steps >= MIN_STEPS
        wanted = pays and not obstacles and _has_compiler(device)
    if wanted:
        for layer in objective.model.repeated_layers():
            layer.compile(dynamic=True)


def _has_compiler(device: torch.device) -> bool:
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.ones(2, device=device))
    except Exception as error:  # Triton, a C compiler or Python's headers may be missing
        log(f"Training without torch.compile, which fails here: {first_line(error)}")
        return False
    return True
