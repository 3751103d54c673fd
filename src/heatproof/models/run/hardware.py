"""Where the model runs, in what precision, and how many rows at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil
import torch
from torch import Tensor

from heatproof.errors import HeatproofError, UsageError
from heatproof.models.options import Hardware

PRECISIONS = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}

# A CPU gains nothing from larger batches, and glibc maps any tensor over 32 MB afresh each time.
_CPU_BATCH_BYTES = 128 * 2**20
_GPU_BATCH_BYTES = 16 * 2**30
_MOST_CPU_ROWS = 256
_MOST_GPU_ROWS = 1024


def choose_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.device_count() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise UsageError(f"unknown device {name!r}; use auto, cpu, cuda, cuda:N or mps.") from error
    if device.type == "cpu":
        return torch.device("cpu")
    backend = {"cuda": torch.cuda, "mps": torch.mps}.get(device.type)
    if backend is None or (device.index or 0) >= backend.device_count():
        raise UsageError(f"device {name} is not available here; use --device cpu or auto.")
    return torch.empty(0, device=device).device


def sent(values: Tensor, device: torch.device) -> Tensor:
    """On `device`, without waiting for the work that is queued there."""
    # CUDA has read the host's memory by the time that this returns. MPS may not have.
    return values.to(device, non_blocking=values.is_cpu and device.type != "mps")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in it natively."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    mkldnn = device.type == "cpu" and torch.backends.mkldnn.is_available()
    return bool(mkldnn and torch.ops.mkldnn._is_mkldnn_bf16_supported())


@contextmanager
def plain_float32(device: torch.device) -> Iterator[None]:
    """Keep CUDA from rounding float32 products to TF32, as it does in convolutions."""
    with ExitStack() as undo:
        if device.type == "cuda":
            matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
            # torch has two sets of switches, and refuses the older once the newer is in use.
            try:
                precision, convolutions = torch.get_float32_matmul_precision(), cudnn.allow_tf32
            except RuntimeError:
                for owner in (matmul, cudnn.conv):  # type: ignore[attr-defined]
                    undo.callback(setattr, owner, "fp32_precision", owner.fp32_precision)
                    owner.fp32_precision = "ieee"
            else:
                undo.callback(setattr, cudnn, "allow_tf32", convolutions)
                cudnn.allow_tf32 = False
                if precision != "highest":
                    undo.callback(torch.set_float32_matmul_precision, precision)
                    torch.set_float32_matmul_precision("highest")
        yield


@contextmanager
def repeatable_convolutions(device: torch.device) -> Iterator[None]:
    """Keep cuDNN from choosing its algorithms by timing, and from those that sum in any order."""
    with ExitStack() as undo:
        if device.type == "cuda":
            cudnn = torch.backends.cudnn
            for switch, value in (("deterministic", True), ("benchmark", False)):
                undo.callback(setattr, cudnn, switch, getattr(cudnn, switch))
                setattr(cudnn, switch, value)
        yield


def rows_per_batch(hardware: Hardware, device: torch.device, row_bytes: int) -> int:
    if hardware.batch_size is not None:
        rows = hardware.batch_size
    elif device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
        rows = min(min(_GPU_BATCH_BYTES, free // 2) // row_bytes, _MOST_GPU_ROWS)
        rows = 1 << max(rows.bit_length() - 1, 0)  # few distinct shapes for cuDNN to plan
    else:
        wanted = _CPU_BATCH_BYTES if device.type == "cpu" else _GPU_BATCH_BYTES
        free = psutil.virtual_memory().available
        rows = min(min(wanted, free // 4) // row_bytes, _MOST_CPU_ROWS)
    if hardware.max_memory is not None:
        rows = min(rows, hardware.max_memory // row_bytes)
    return max(rows, 1)


def out_of_memory(device: torch.device) -> HeatproofError:
    return HeatproofError(
        f"{device} ran out of memory on a single input; "
        "free some, or use another --device or a smaller --size."
    )
