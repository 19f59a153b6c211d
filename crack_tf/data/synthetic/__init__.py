"""Procedural concrete with ground-truth cracks, and look-alikes (hard negatives) for any image."""

from crack_tf.data.synthetic.cracks import GroundTruthCrack
from crack_tf.data.synthetic.lookalikes import add_lookalikes
from crack_tf.data.synthetic.scenes import Scene, synthetic_scene

__all__ = ["GroundTruthCrack", "Scene", "add_lookalikes", "synthetic_scene"]
