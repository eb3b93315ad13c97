"""The folders that disentanglement_lib writes: finding its models, and reading their settings and weights."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import torch

from disweep.common.errors import InputError
from disweep.dlib.tf_checkpoint import read_variables
from disweep.models.networks import ConvNetwork
from disweep.models.training import storage
from disweep.results import records
from disweep.results.records import Json

MAX_TEXT_BYTES = 10**6
TRAIN_GIN = "results/gin/train.gin"

LAYERS = {
    **{f"encoder_convolutions.{n}": f"encoder/e{n + 1}" for n in range(4)},
    "encoder_dense": "encoder/e5",
    "encoder_mean": "encoder/means",
    "encoder_logvar": "encoder/log_var",
    "decoder_dense.0": "decoder/dense",
    "decoder_dense.1": "decoder/dense_1",
    **{f"decoder_convolutions.{n}": "decoder/conv2d_transpose" + f"_{n}" * bool(n) for n in range(4)},
}
_VARIABLES = {
    f"{layer}.{kind}": f"{scope}/{name}"
    for layer, scope in LAYERS.items()
    for kind, name in (("weight", "kernel"), ("bias", "bias"))
}
_EVALUATIONS = ("results/aggregate/evaluation.json", "results/aggregate/validation.json")


def find_models(source: Path) -> tuple[list[Path], dict[Path, list[Path]]]:
    """Return the models in `source`, and the files of scores by the nearest folder above that has a model."""
    if not source.is_dir():
        raise InputError(f"{source} is not a folder. Give disentanglement_lib's output, unpacked.")
    source = source.absolute()
    models, evaluations = [], []
    for folder in _stages(source):
        if scores := [folder / name for name in _EVALUATIONS if (folder / name).exists()]:
            evaluations += scores
        # Each later stage keeps a copy of train.gin.
        elif not any(
            (folder / f"results/gin/{stage}.gin").exists() for stage in ("postprocess", "evaluation")
        ):
            models.append(folder)
    if not models:
        raise InputError(
            f"{source} holds no model of disentanglement_lib: a folder with tfhub and results/gin/train.gin. "
            "Unpack any archives first. For scores alone, give its aggregate JSON to `disweep report`."
        )
    if models == [source]:
        for stage, name in zip(("metrics", "validation"), _EVALUATIONS, strict=True):
            evaluations += sorted((source.parent / stage).rglob(name))
    homes, grouped = {source, *(model.parent for model in models)}, defaultdict(list)
    for path in evaluations:
        grouped[next(folder for folder in path.parents if folder in homes)].append(path)
    return models, dict(grouped)


def _stages(root: Path) -> Iterator[Path]:
    """The output folders of training, postprocessing and evaluation."""
    for folder, children, _ in records.walk(root, follow_links=True):
        weights = {"tfhub", "tf_checkpoint"} & set(children)
        if weights or any((folder / "results" / part).is_dir() for part in ("gin", "aggregate")):
            children[:] = set(children) - weights - {"results"}
            yield folder


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(
            f"{path} is missing. disentanglement_lib writes it when training ends, so finish the training, "
            "or copy the model again."
        )
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TEXT_BYTES / 1e6:g} MB.")
    return path.read_text(encoding="utf-8-sig", errors="replace")


def read_gin(path: Path) -> dict[str, str]:
    """Return the source text of each binding in the gin file at `path`. A backslash continues a line."""
    text = re.sub(r"\\\n\s*", "", _read_text(path))
    gin = dict(re.findall(r"^([\w/.]+) *= *(.*?) *$", text, re.MULTILINE))
    for key in ("dataset.name", "encoder.num_latent", "model.model", "model.training_steps"):
        if not gin.get(key):
            raise InputError(f"{path} has no {key}, so it is cut off or is not of a trained model.")
    return {"model.name": gin["model.model"], **gin}


def read_losses(model: Path) -> Json:
    """Return the final losses and the uuid of the `model` in that folder, if it has recorded them."""
    path = model / "results/json/train_results.json"
    try:
        return dict(json.loads(_read_text(path))) if path.exists() else {}
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}. Copy it again, or remove it.") from error


def weights_file(model: Path) -> tuple[Path, int | None]:
    """Return the index file of the weights of `model`. Where it is a checkpoint's, the step comes too."""
    if (exported := model / "tfhub/variables/variables.index").exists():
        return exported, None
    steps = (re.fullmatch(r"model\.ckpt-(\d+)\.index", path.name) for path in model.glob("tf_checkpoint/*"))
    if (step := max((int(found[1]) for found in steps if found), default=None)) is None:
        raise InputError(f"It has no weights: neither {exported.relative_to(model)} nor a tf_checkpoint.")
    return model / f"tf_checkpoint/model.ckpt-{step}.index", step


def read_weights(index: Path, latents: int) -> storage.Checkpoint:
    """Read the weights that `index` lists, as those of the study's network with so many `latents`."""
    variables = read_variables(index, _VARIABLES.values())
    tensors = {name: torch.from_numpy(variables[variable]) for name, variable in _VARIABLES.items()}
    tensors = {
        name: t.permute(3, 2, 0, 1) if t.ndim == 4 else t.t() if t.ndim == 2 else t
        for name, t in tensors.items()
    }
    shape = (tensors["decoder_convolutions.3.bias"].numel(), 64, 64)
    if (width := tensors["encoder_mean.bias"].numel()) != latents:
        raise InputError(
            f"{index} is of a network with {width} latents, but train.gin names {latents} latents."
        )
    for name, sides in _shapes(shape, latents).items():
        if tensors[name].shape != sides:
            raise InputError(
                f"The shape of {_VARIABLES[name]} in {index} is not that of the study's network."
            )
    return storage.Checkpoint(tensors, {"shape": shape, "attempts": [], "seconds": None})


@cache
def _shapes(shape: tuple[int, int, int], latents: int) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in ConvNetwork(shape, latents).state_dict().items()}
