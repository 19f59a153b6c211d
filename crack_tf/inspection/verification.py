"""Selects the verifier of `inspect`, and turns its scores into each crack's confidence."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from crack_tf.inference.model_source import ModelSource, compute_digest
from crack_tf.inference.segmenter import Segmenter
from crack_tf.inference.served_model import ServedModel
from crack_tf.inference.verifier import SHIPPED_VERIFIER, ScoreMap, Verifier, get_default_verifier
from crack_tf.measurement.cracks import Crack

AUTO = "auto"


def load_verifier(
    verifier: ModelSource | None, segmenter: Segmenter, model: ModelSource | None = None
) -> Verifier | None:
    """Returns the memoized verifier for the `verifier` argument of `inspect`.

    Args:
        verifier: A model; `None` or `"none"`; or `"auto"`, which is the shipped verifier for a
            shipped segmenter, local or served, and otherwise none.
        segmenter: The loaded segmenter.
        model: The argument that `segmenter` was loaded from, if it is local.
    """
    if verifier == AUTO:
        if isinstance(segmenter.network, ServedModel):
            verifier = SHIPPED_VERIFIER if segmenter.network.metadata.get("verifier") else None
        else:
            verifier = None if model is None else get_default_verifier(model)
    if verifier is None or verifier == "none":
        return None
    return _load_memoized(verifier, compute_digest(verifier))


def add_confidence(crack: Crack, scores: ScoreMap, offset: tuple[int, int]) -> Crack:
    """Returns a copy whose `confidence` is the mean score along the centerline.

    Args:
        crack: A measured crack.
        scores: The verifier's output.
        offset: The `(x, y)` of the crack's image within the image that was scored.
    """
    x, y = (np.concatenate(crack.branches)[:, :2] + offset).T
    return replace(crack, confidence=round(float(scores.sample(y, x).mean()), 3))


@lru_cache(maxsize=2)
def _load_memoized(model: ModelSource, digest: str) -> Verifier:
    return Verifier(model)
