"""The device and precision that suit this machine."""

import torch

from vqar_pipeline.errors import VqarError


def best_device(wanted: str = "auto") -> torch.device:
    if wanted == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if wanted == "cuda" and not torch.cuda.is_available():
        raise VqarError("PyTorch sees no CUDA device here. Set the device to `auto` or `cpu`.")
    return torch.device(wanted)


def best_dtype(device: torch.device, wanted: str = "auto") -> torch.dtype:
    """bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    if wanted != "auto":
        return getattr(torch, wanted)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
