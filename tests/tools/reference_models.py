"""Made-up weights, images and noise, and what disentanglement_lib 1.5 computes from them.

The tests take the inputs from here. To write tests/models/reference.json again, run this file with that
library's own Python 3.7, which docs/performance.md says how to install.
"""

import json
import zlib
from pathlib import Path
from unittest import mock

import numpy as np

VALUES = Path(__file__).parents[1] / "models" / "reference.json"
BATCH, LATENTS, STEP = 6, 10, 30_000
# Our model's name: the images' channels, and the library's class and its arguments.
MODELS = {
    "beta_vae": (3, "BetaVAE", {"beta": 4.0}),
    "annealed_vae": (1, "AnnealedVAE", {"gamma": 1000.0, "c_max": 25.0, "iteration_threshold": 100_000}),
    "factor_vae": (3, "FactorVAE", {"gamma": 30.0}),
    "beta_tcvae": (1, "BetaTCVAE", {"beta": 6.0}),
    "dip_vae_i": (3, "DIPVAE", {"lambda_od": 5.0, "lambda_d_factor": 10.0, "dip_type": "i"}),
    "dip_vae_ii": (1, "DIPVAE", {"lambda_od": 5.0, "lambda_d_factor": 1.0, "dip_type": "ii"}),
}


def uniform(name, shape):
    """RandomState, because its numbers are the same in every release of NumPy."""
    return np.random.RandomState(zlib.crc32(name.encode())).random_sample(shape).astype(np.float32)


def weight(name, shape):
    """A variable in TensorFlow's layout, scaled so that no layer's output fades."""
    spread = 0.1 if len(shape) == 1 else np.sqrt(6 / np.prod(shape[:-1]))
    return (spread * (2 * uniform(name, shape) - 1)).astype(np.float32)


def inputs(channels):
    """Images (channels last), the posterior's noise, and the numbers by which FactorVAE shuffles."""
    images = uniform("images", (BATCH, 64, 64, channels)) * uniform("brightness", (BATCH, 1, 1, channels))
    return images, 4 * uniform("noise", (BATCH, LATENTS)) - 2, uniform("shuffle", (BATCH, LATENTS))


def summary(name, array):
    """An array's length, and its shadow on a made-up direction, which an entry out of place would change."""
    return [float(np.linalg.norm(array)), float((array * (uniform(name + "/", array.shape) - 0.5)).sum())]


def training_step(channels, kind, arguments):
    import tensorflow as tf
    from disentanglement_lib.methods.unsupervised import vae

    images, noise, shuffle = inputs(channels)
    found = {"losses": [], "gradients": {}}

    class Recorder:
        def minimize(self, loss, global_step, var_list=None):
            variables = var_list or tf.trainable_variables()
            found["losses"].append(loss)
            found["gradients"].update(zip((v.op.name for v in variables), tf.gradients(loss, variables)))  # noqa: B905
            return tf.no_op()

    def sample(mean, logvar):
        found.update(mean=mean, logvar=logvar)
        return real_sample(mean, logvar)

    def shuffle_codes(z):
        return tf.stack([tf.gather(z[:, n], shuffle[:, n].argsort()) for n in range(LATENTS)], 1)

    model = getattr(vae, kind)(**arguments)
    real_sample, model.sample_from_latent_distribution = model.sample_from_latent_distribution, sample
    optimizers = {"make_vae_optimizer": Recorder, "make_discriminator_optimizer": Recorder}
    patches = [
        mock.patch.multiple(vae.optimizers, **optimizers),
        mock.patch.object(vae, "shuffle_codes", shuffle_codes),
        mock.patch("tensorflow.compat.v1.random_normal", lambda *_: tf.constant(noise)),
    ]
    with tf.Graph().as_default(), tf.Session() as session, patches[0], patches[1], patches[2]:
        step = tf.train.create_global_step()
        model.model_fn(tf.constant(images), None, tf.estimator.ModeKeys.TRAIN, {})
        step.load(STEP)
        for variable in tf.trainable_variables():
            variable.load(weight(variable.op.name, variable.shape.as_list()))
        values = session.run(found)
    return {
        "losses": [float(loss) for loss in values["losses"]],
        **{name: summary(name, values[name]) for name in ("mean", "logvar")},
        "gradients": {name: summary(name, array) for name, array in values["gradients"].items()},
    }


if __name__ == "__main__":
    import gin
    from disentanglement_lib.methods.unsupervised import vae  # noqa: F401

    gin.parse_config(
        [
            "encoder.encoder_fn = @conv_encoder",
            f"encoder.num_latent = {LATENTS}",
            "decoder.decoder_fn = @deconv_decoder",
            "discriminator.discriminator_fn = @fc_discriminator",
            "reconstruction_loss.loss_fn = @bernoulli_loss",
        ]
    )
    lines = [f'"{name}": {json.dumps(training_step(*case))}' for name, case in MODELS.items()]
    VALUES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
