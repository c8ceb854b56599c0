"""Why PyTorch cannot use a GPU that is there, and how to mend that."""

import os
import re
import subprocess
from functools import cache
from typing import NamedTuple

import torch

BUILDS = "https://pytorch.org/get-started/locally/"
# By CUDA's major version, from its release notes.
LEAST_DRIVER = {"12": 525, "13": 580}


class Card(NamedTuple):
    name: str
    driver: str


@cache
def installed_card() -> Card | None:
    """The first NVIDIA GPU, as its driver sees it. None too if the user has hidden them all."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return None
    found = re.match(r"(.+), (\d[\d.]*)", listing.stdout)
    return Card(*found.groups()) if found else None


def is_usable(index: int | None = None) -> bool:
    """`is_available` is also true of a card on which every kernel would fail."""
    return torch.cuda.is_available() and _has_kernels(index)


def obstacle(index: int | None = None) -> str | None:
    """Given that the GPU is not usable. None if there is no GPU."""
    cuda = torch.version.cuda
    if torch.cuda.is_available():
        major, minor = torch.cuda.get_device_capability(index)
        return (
            f"PyTorch cannot use the {torch.cuda.get_device_name(index)}, which is "
            f"sm_{major}{minor}: this build is for {', '.join(torch.cuda.get_arch_list())}. "
            f"Install one that includes it, from {BUILDS} (CUDA 12.6 for cards before sm_75)."
        )
    if not (card := installed_card()):
        return None
    if cuda is None:
        reason = f"this build is for CPUs only. Install one with CUDA, from {BUILDS}"
    elif int(card.driver.split(".")[0]) < (least := LEAST_DRIVER.get(cuda.split(".")[0], 0)):
        reason = (
            f"its driver is {card.driver}, and this build, for CUDA {cuda}, needs {least} or "
            f"later. Update the driver, or install a build for an older CUDA, from {BUILDS}"
        )
    else:
        reason = (
            f"CUDA {cuda} does not start with driver {card.driver}. Check CUDA_VISIBLE_DEVICES, "
            "and restart the machine if the driver has been updated"
        )
    return f"PyTorch cannot use the {card.name}: {reason}."


def _has_kernels(index: int | None) -> bool:
    """Binaries (sm) serve the later cards of one generation, and PTX (compute) all later cards."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    card = torch.cuda.get_device_capability(index)
    return not built or any(  # ROCm names its architectures otherwise
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in built
    )
