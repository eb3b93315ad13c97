"""disentanglement_lib's side of benchmarks/agreement.py. It runs in that library's own Python 3.7.

Only the weights, one batch's rows and noise, and the run's scored rows come from disweep. The reader of
Cars3D, the networks, the loss and the metrics with their settings are the library's.
"""

import json
import sys
from pathlib import Path

import gin
import numpy as np
import tensorflow as tf
from disentanglement_lib.config.unsupervised_study_v1.sweep import UnsupervisedStudyV1
from disentanglement_lib.data.ground_truth import cars3d
from disentanglement_lib.evaluation import evaluate
from disentanglement_lib.methods.shared import losses
from disentanglement_lib.methods.unsupervised import train, vae  # noqa: F401 (train has the keys of gin)

# The study has no IRS, so it gets the rows of the other metrics.
IRS_SETTINGS = ["irs.num_train = 10000", "irs.batch_size = 16"]
# Each score's function, its key there, and how often its rows are drawn. One draw of DCI takes minutes.
SCORES = {
    "dci_disentanglement": (evaluate.dci.compute_dci, "disentanglement", 1),
    "factor_vae": (evaluate.factor_vae.compute_factor_vae, "eval_accuracy", 10),
    "mig": (evaluate.mig.compute_mig, "discrete_mig", 10),
    "irs": (evaluate.irs.compute_irs, "IRS", 30),
    "sap": (evaluate.sap_score.compute_sap, "SAP_score", 30),
}


def factors_in_disweeps_order():
    """Those of each of disweep's images. The library numbers the cars as the file system lists them."""
    files = [name for name in tf.gfile.ListDirectory(cars3d.CARS3D_PATH) if ".mat" in name]
    grid = [(up, around, car) for car in np.argsort(files) for around in range(24) for up in range(4)]
    return np.array(grid)


def sap_on(rows, codes, factors):
    """SAP on the rows that the run was scored on, so that the luck of a draw is the same."""
    fit, test = rows["fit"], rows["test"]
    tables = codes[fit].T, factors[fit].T, codes[test].T, factors[test].T
    return float(evaluate.sap_score._compute_sap(*tables, continuous_factors=False)["SAP_score"])


def main(folder):
    study = UnsupervisedStudyV1()
    files = [study.get_model_config(0)[1], *study.get_eval_config_files()]
    gin.parse_config_files_and_bindings(files, IRS_SETTINGS)
    weights, batch = np.load(folder / "weights.npz"), np.load(folder / "batch.npz")
    data = cars3d.Cars3D()
    factors = factors_in_disweeps_order()
    order = data.index.features_to_index(factors)
    np.save(folder / "pixels.npy", [np.round(255 * data.images[row]).astype(np.uint8) for row in order])

    model, images = vae.BetaVAE(float(batch["beta"])), tf.placeholder(tf.float32, [None, 64, 64, 3])
    mean, logvar = model.gaussian_encoder(images, is_training=True)
    z = mean + tf.exp(logvar / 2) * batch["noise"]
    logits = model.decode(z, [64, 64, 3], is_training=True)
    loss = tf.reduce_mean(losses.make_reconstruction_loss(images, logits))
    loss += model.regularizer(vae.compute_gaussian_kl(mean, logvar), mean, logvar, z)
    variables = {each.op.name: each for each in tf.trainable_variables()}
    slopes = {name: tf.gradients(loss, each)[0] for name, each in variables.items()}
    with tf.Session() as session:
        for name, variable in variables.items():
            variable.load(weights[name])
        value, gradients = session.run([loss, slopes], {images: data.images[order[batch["rows"]]]})
        codes = [session.run(mean, {images: part}) for part in np.array_split(data.images, 100)]
    np.savez(folder / "gradients.npz", **gradients)

    # Each image stands for its code, so that it is encoded once and not at every draw.
    data.images = np.concatenate(codes)
    scores = {
        name: [float(metric(data, lambda code: code, np.random.RandomState(n))[key]) for n in range(draws)]
        for name, (metric, key, draws) in SCORES.items()
    }
    scores["sap_on_scored_rows"] = sap_on(np.load(folder / "scored.npz"), data.images[order], factors)
    (folder / "scores.json").write_text(json.dumps({"loss": float(value), **scores}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
