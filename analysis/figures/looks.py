"""One colour and one marker per model, the same in every figure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex, to_rgb

from disweep.analysis import names
from disweep.analysis.evidence import Evidence, Lacking, Method, methods_of

# Okabe and Ito's colour-blind-safe palette for the six; black and Paul Tol's muted palette for users' models.
MODEL_COLOURS = dict(
    zip(names.MODELS, ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"), strict=True)
)
FURTHER_COLOURS = ("#000000", "#882255", "#999933", "#332288", "#888888", "#117733", "#cc6677")
MAX_METHODS = 60
MARKERS = "osD^vPX<>phd"


@dataclass(frozen=True)
class Look:
    label: str
    colour: str
    marker: str


Looks = dict[Method, Look]


def looks_for(evidence: Evidence, shown: pd.DataFrame) -> Looks:
    """The looks of the methods in `shown`. They depend on all the runs, so that figures agree."""
    methods = methods_of(shown)
    if len(methods) > MAX_METHODS:
        raise Lacking(f"at most {MAX_METHODS} models and variants to tell apart, not {len(methods):,}")
    everything = method_looks(evidence.methods)
    return {method: everything[method] for method in methods}


def method_looks(methods: Sequence[Method]) -> Looks:
    """A model's variants are shades of its colour, from dark to light, with markers of their own."""
    models = list(dict.fromkeys([*names.MODELS, *(model for model, _ in methods)]))
    looks = {}
    for model, variant in methods:
        number = models.index(model)
        further = FURTHER_COLOURS[(number - len(MODEL_COLOURS)) % len(FURTHER_COLOURS)]
        variants = [other for name, other in methods if name == model]
        place = variants.index(variant)
        colour = _shade(MODEL_COLOURS.get(model, further), place, len(variants))
        marker = MARKERS[(number + place) % len(MARKERS)]
        looks[model, variant] = Look(names.method_label(model, variant), colour, marker)
    return looks


def _shade(colour: str, place: int, count: int) -> str:
    whiteness = np.linspace(-0.7 if count > 2 else 0, 0.6, count)[place]
    rgb = np.array(to_rgb(colour))
    return to_hex(tuple(rgb + whiteness * (1 - rgb if whiteness > 0 else rgb)))
