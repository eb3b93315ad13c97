"""Prints the seconds per beta-VAE step of disentanglement_lib 1.5. Runs in that library's own Python 3.7.

Its model, estimator and input pipeline are its own; the images are random ones of Cars3D's shape.
"""

import sys
import tempfile
import time

import gin
import numpy as np
import tensorflow as tf
from disentanglement_lib.config.unsupervised_study_v1.sweep import UnsupervisedStudyV1
from disentanglement_lib.methods.unsupervised import train, vae

WARM_UP = 5


class RandomImages:
    observation_shape = (64, 64, 3)
    images = np.random.rand(2000, 64, 64, 3).astype(np.float32)

    def sample_observations(self, count, random_state):
        return self.images[random_state.randint(len(self.images), size=count)]


class Stopwatch(tf.train.SessionRunHook):
    def __init__(self):
        self.times = []

    def after_run(self, run_context, run_values):
        self.times.append(time.perf_counter())


def main():
    steps = int(sys.argv[1])
    bindings, config_file = UnsupervisedStudyV1().get_model_config(9100)
    gin.parse_config_files_and_bindings([config_file], bindings)
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as folder:
        estimator = tf.contrib.tpu.TPUEstimator(
            vae.BetaVAE().model_fn, folder, tf.contrib.tpu.RunConfig(), use_tpu=False, train_batch_size=64
        )
        estimator.train(train._make_input_fn(RandomImages(), 0), steps=WARM_UP + steps + 1, hooks=[stopwatch])
    print((stopwatch.times[-1] - stopwatch.times[WARM_UP]) / steps)


if __name__ == "__main__":
    main()
