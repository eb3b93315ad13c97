"""Time a fraction of disentanglement_lib's scoring of one representation, and print the scaled seconds.

benchmarks/scoring.py runs this in the reference's own Python 3.7. The cheap scores, the drawing of
images and the encoding for all but two scores are left out, which favours the reference.
"""

import json
import sys
import time

import numpy as np
import tensorflow as tf
from disentanglement_lib.evaluation.metrics import utils
from disentanglement_lib.methods.shared.architectures import conv_encoder

# 15,000 points of two batches for the BetaVAE score, and 15,000 votes of one for the FactorVAE score.
BATCHES = 45_000
TIMED_BATCHES = 150
TIMED_CLASSES = 6
SIZES = (100, 1_000, 10_000)


def seconds(function, *arguments):
    before = time.process_time()
    function(*arguments)
    return time.process_time() - before


def encoding():
    images = tf.placeholder(tf.float32, [None, 64, 64, 3])
    mean, _ = conv_encoder(images, num_latent=10, is_training=False)
    batch = {images: np.random.rand(64, 64, 64, 3).astype(np.float32)}
    one_thread = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    with tf.Session(config=one_thread) as session:
        session.run(tf.global_variables_initializer())
        session.run(mean, batch)
        return sum(seconds(session.run, mean, batch) for _ in range(TIMED_BATCHES)) * BATCHES / TIMED_BATCHES


def trees(codes, factors, rounds):
    model = utils.gradient_boosting_classifier().set_params(n_estimators=rounds)
    return sum(seconds(model.fit, codes, labels) for labels in factors.T) * 100 / rounds


def logistic_regressions(codes, factors):
    """They are one against the rest, so a few classes of each factor stand for all."""
    total = 0.0
    for labels in factors.T:
        classes, counts = np.unique(labels, return_counts=True)
        timed = classes[np.argsort(-counts)[:TIMED_CLASSES]]
        spent = sum(seconds(utils.logistic_regression_cv().fit, codes, labels == each) for each in timed)
        total += spent * len(classes) / len(timed)
    return total


def main():
    table, rounds = np.load(sys.argv[1]), int(sys.argv[2])
    codes, factors = table["codes"], table["factors"]
    boosting = [trees(codes[:size], factors[:size], rounds) for size in SIZES]
    linear = [logistic_regressions(codes[:size], factors[:size]) for size in SIZES]
    parts = {
        f"encoding, from {TIMED_BATCHES} of {BATCHES:,} batches": encoding(),
        f"DCI's and downstream trees, from {rounds} of 100 rounds": boosting[-1] + sum(boosting),
        f"logistic regressions, from {TIMED_CLASSES} classes a factor": sum(linear),
    }
    print(json.dumps(parts))


if __name__ == "__main__":
    main()
