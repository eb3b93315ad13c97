"""The device that runs train on, and the datasets that are open on it."""

import os
import re
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from disweep.common.console import warn
from disweep.common.errors import InputError
from disweep.config import Config
from disweep.datasets.base import ImageSet
from disweep.factory import build_dataset
from disweep.models.cpu.threads import computing_on
from disweep.models.training.batches import Images
from disweep.results.records import Json

_OTHER_BUILD = "docs/cluster.md says how to install another."
# CUDA's words for a fault of the hardware or its driver. An assert or an illegal address is the code's fault.
_SICK_GPU = re.compile(
    r"\bECC\b|NVLink|unspecified launch failure|launch timed out|busy or unavailable|no CUDA-capable device"
    r"|No CUDA GPUs|CUDA (error: )?unknown error|initialization error|driver initialization failed"
    r"|system not yet initialized|driver/library version mismatch|hardware stack error"
)


class UnusableGpuError(InputError):
    """This node has no GPU that PyTorch can use, though another node may."""


def is_device_fault(error: BaseException) -> bool:
    """Whether `error` is the fault of this node's GPU, so that the run may well work on another node."""
    is_from_cuda = isinstance(error, RuntimeError) and _SICK_GPU.search(str(error))
    return isinstance(error, UnusableGpuError) or bool(is_from_cuda)


def choose_devices(setting: str, gpus_requested: int = 0) -> list[torch.device]:
    """Return the devices for the config's `device` setting, in a job that has `gpus_requested`.

    A job that holds a GPU must use it: falling back to a CPU would only waste its allocation slowly.
    """
    if setting == "cpu":
        return [torch.device("cpu")]
    with warnings.catch_warnings():
        # PyTorch only warns of a driver or GPU that it cannot use. Both are explained below.
        warnings.simplefilter("ignore")
        count = min(max(gpus_requested, 1), torch.cuda.device_count()) if torch.cuda.is_available() else 0
        gpus = [torch.device("cuda", number) for number in range(count)]
        for gpu in gpus:
            _check_kernels(gpu)
    if gpus:
        return gpus
    mismatch = _unfit_build()
    if setting == "cuda" or gpus_requested:
        asker = "device=cuda needs a GPU" if setting == "cuda" else "This job asked for a GPU"
        reason = "sees none" if torch.version.cuda else "is built without CUDA"
        raise (UnusableGpuError if torch.version.cuda else InputError)(
            f"{asker}, but {mismatch or f'PyTorch {reason}. Use device=cpu to train without one.'}"
        )
    if mismatch:
        warn(f"Training on the CPU, because {mismatch}")
    return [torch.device("cpu")]


def driver() -> tuple[str, str] | None:
    """The version of NVIDIA's driver, and the latest CUDA that it can run."""
    with suppress(OSError, subprocess.TimeoutExpired):
        text = subprocess.run(["nvidia-smi"], capture_output=True, errors="replace", timeout=30).stdout
        if found := re.search(
            r"Driver Version\s*:\s*([\d.]+).*?CUDA Version\s*:\s*([\d.]+)", text, re.DOTALL
        ):
            return found[1], found[2]
    return None


def _build() -> str:
    cuda = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    return f"PyTorch {torch.__version__} is built {cuda}"


def _unfit_build() -> str | None:
    """Why this PyTorch cannot use the machine's driver, if that is so. Minor versions of CUDA may differ."""
    if (found := driver()) is None:
        return None
    version, cuda = found
    if torch.version.cuda and int(torch.version.cuda.partition(".")[0]) <= int(cuda.partition(".")[0]):
        return None
    return (
        f"{_build()}, and the driver ({version}) runs CUDA up to {cuda}. "
        f"It takes a build for CUDA {cuda.partition('.')[0]}; {_OTHER_BUILD}"
    )


def _check_kernels(gpu: torch.device) -> None:
    """A GPU that is too old for the build counts as available, and fails at its first kernel."""
    major, minor = torch.cuda.get_device_capability(gpu)
    built = [int(found[1]) for arch in torch.cuda.get_arch_list() if (found := re.match(r"sm_(\d+)", arch))]
    if built and 10 * major + minor < min(built):
        raise UnusableGpuError(
            f"{_build()}, which needs compute capability {min(built) / 10} or more, and the "
            f"{torch.cuda.get_device_name(gpu)} has {major}.{minor}. It takes a build for an earlier CUDA; "
            f"{_OTHER_BUILD}"
        )


@contextmanager
def configured(config: Config, threads: int) -> Iterator[None]:
    """Set the process up for runs of `config` on so many `threads`, and put PyTorch's settings back later."""
    before = torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark
    if config.deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.benchmark = not config.deterministic
    tf32_before = _tf32()
    if config.tf32 is not None:
        _allow_tf32(matmul=config.tf32, cudnn=config.tf32)
    try:
        with computing_on(threads, torch_threads=config.threads or 1):
            yield
    finally:
        if config.deterministic:
            torch.use_deterministic_algorithms(before[0])
        torch.backends.cudnn.benchmark = before[1]
        if config.tf32 is not None:
            _allow_tf32(**tf32_before)


def _allow_tf32(matmul: bool, cudnn: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = matmul, cudnn


def _tf32() -> dict[str, bool]:
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    # Since PyTorch 2.9, reading the older switch raises once the newer one has been set.
    if convolutions := getattr(cudnn, "conv", None):
        return {"matmul": matmul.fp32_precision == "tf32", "cudnn": convolutions.fp32_precision == "tf32"}
    return {"matmul": matmul.allow_tf32, "cudnn": cudnn.allow_tf32}


def describe(device: torch.device) -> Json:
    """Return what a run records of its `device`."""
    description: Json = {
        "device": device.type,
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "tf32": _tf32(),
    }
    if device.type == "cuda":
        description |= {"gpu": torch.cuda.get_device_name(device), "cuda": torch.version.cuda}
    return description


class OpenData:
    """The dataset that the latest run on `device` used. Runs on the same dataset share it."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._key = ""
        self._open: tuple[ImageSet, Images] | None = None

    def close(self) -> None:
        """Let go of the dataset."""
        self._open = None

    def get(self, config: Config, content: str | None) -> tuple[ImageSet, Images]:
        """Open the dataset of `config`, which must still have the digest `content`."""
        key = repr((config.dataset, config.data_dir, content))
        if self._open is None or key != self._key:
            self._open = None
            dataset, data_dir = build_dataset(config), config.data_dir
            if dataset.fingerprint(data_dir) != content:
                raise InputError(
                    f"The data of '{config.dataset.name}' has changed since the launch. Launch again."
                )
            data = dataset.open(data_dir)
            self._key, self._open = key, (data, Images(data.stored, data.renderer(self.device), self.device))
        return self._open
