"""Time our linear classifiers against scikit-learn's, at the study's settings.

Usage: python benchmarks/linear.py CODES.npz, a file with the arrays `codes` and `factors`.
"""

import sys
import time
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from disweep.metrics.core.columns import FIT_ROWS, class_columns
from disweep.metrics.learners import linear

# For each score, our way to fit its classifier and scikit-learn's model.
CASES = {
    "explicitness": (
        lambda x, y: linear.logistic_regression(x, y, 1.0),
        OneVsRestClassifier(LogisticRegression(solver="liblinear")),
    ),
    "sap": (
        lambda x, y: linear.linear_svm(x, y, 0.01, balanced=True),
        LinearSVC(C=0.01, class_weight="balanced"),
    ),
    "lr": (
        lambda x, y: linear.cross_validated_logistic_regression(x, y, 5),
        OneVsRestClassifier(LogisticRegressionCV(Cs=10, cv=KFold(5))),
    ),
}


def cpu_seconds(fit, tables, classes):
    start = time.process_time()
    for table in tables:
        for labels in classes:
            fit(table, labels)
    return time.process_time() - start


if __name__ == "__main__":
    with np.load(sys.argv[1]) as arrays:
        codes, classes = arrays["codes"][:FIT_ROWS].astype(float), class_columns(arrays["factors"][:FIT_ROWS])
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name, (ours, theirs) in CASES.items():
            tables = np.hsplit(codes, codes.shape[1]) if name == "sap" else [codes]
            seconds = [cpu_seconds(fit, tables, classes) for fit in (ours, theirs.fit)]
            print(f"{name}: ours {seconds[0]:.1f} CPU-seconds, scikit-learn's {seconds[1]:.1f}")
