"""Folders like those that disentanglement_lib writes, with made-up weights and scores."""

import json
from functools import cache

import reference_models

from disweep.dlib.tf_checkpoint import checksum

GIN = {
    "dataset.name": "'dsprites_full'",
    "encoder.encoder_fn": "@conv_encoder",
    "encoder.num_latent": "10",
    "model.batch_size": "64",
    "model.model": "@vae()",
    "model.random_seed": "0",
    "model.training_steps": "300000",
    "vae.beta": "4.0",
}


def variables(latents=10, salt=""):
    """Without `salt`, these are the weights behind the grey models of tests/models/reference.json."""
    return {name: array.copy() for name, array in _variables(latents, salt).items()}


@cache
def _variables(latents, salt):
    kernels = {
        "encoder/e1": (4, 4, 1, 32),
        "encoder/e2": (4, 4, 32, 32),
        "encoder/e3": (2, 2, 32, 64),
        "encoder/e4": (2, 2, 64, 64),
        "encoder/e5": (1024, 256),
        "encoder/means": (256, latents),
        "encoder/log_var": (256, latents),
        "decoder/dense": (latents, 256),
        "decoder/dense_1": (256, 1024),
        "decoder/conv2d_transpose": (4, 4, 64, 64),
        "decoder/conv2d_transpose_1": (4, 4, 32, 64),
        "decoder/conv2d_transpose_2": (4, 4, 32, 32),
        "decoder/conv2d_transpose_3": (4, 4, 1, 32),
    }
    shapes = {f"{layer}/kernel": shape for layer, shape in kernels.items()}
    shapes |= {
        f"{layer}/bias": (shape[-2 if "transpose" in layer else -1],) for layer, shape in kernels.items()
    }
    return {name: reference_models.weight(name + salt, shape) for name, shape in shapes.items()}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, bytes):
        return varint(8 * number + 2) + varint(len(value)) + value
    return varint(8 * number) + varint(value) if value else b""


def write_checkpoint(prefix, arrays):
    data, entries = b"", [(b"", field(1, 1))]
    for name, array in sorted(arrays.items()):
        shape = b"".join(field(2, field(1, side)) for side in array.shape)
        place = field(4, len(data)) + field(5, array.nbytes) + varint(8 * 6 + 5) + checksum(array.tobytes())
        entries.append((name.encode(), field(1, 1) + field(2, shape) + place))
        data += array.tobytes()
    table = bytearray()

    def add_block(pairs):
        body = b"".join(
            varint(0) + varint(len(key)) + varint(len(value)) + key + value for key, value in pairs
        )
        body += bytes(4) + (1).to_bytes(4, "little")
        place = varint(len(table)) + varint(len(body))
        table.extend(body + b"\0" + checksum(body + b"\0"))
        return place

    blocks = [(part[-1][0], add_block(part)) for part in (entries[:9], entries[9:])]
    footer = (add_block([]) + add_block(blocks)).ljust(40, b"\0") + bytes.fromhex("57fb808b247547db")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    prefix.with_name(f"{prefix.name}.index").write_bytes(table + footer)
    prefix.with_name(f"{prefix.name}.data-00000-of-00001").write_bytes(data)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_model(folder, bindings=(), *, mig=0.25, salt=""):
    """A trained model with one evaluation. A binding of None is left out."""
    gin = {key: value for key, value in (GIN | dict(bindings)).items() if value is not None}
    losses = {"reconstruction_loss": 30.0, "kl_loss": 20.0, "elbo": -50.0, "uuid": f"made-up-{folder.name}"}
    for stage in ("model", "postprocessed/mean", "metrics/mean/mig"):
        write(folder / stage / "results/gin/train.gin", "".join(f"{k} = {v}\n" for k, v in gin.items()))
    write(folder / "postprocessed/mean/results/gin/postprocess.gin", "postprocess.name = 'mean'\n")
    write(folder / "model/results/json/train_results.json", json.dumps(losses))
    write_checkpoint(
        folder / "model/tfhub/variables/variables", variables(int(gin["encoder.num_latent"]), salt)
    )
    evaluation = {
        **{f"train_config.{key}": value for key, value in gin.items()},
        **{f"train_results.{key}": value for key, value in losses.items()},
        "postprocess_config.postprocess.name": "'mean'",
        "evaluation_config.evaluation.evaluation_fn": "@mig",
        "evaluation_results.discrete_mig": mig,
    }
    write(folder / "metrics/mean/mig/results/aggregate/evaluation.json", json.dumps(evaluation))
    return folder
