"""Averages the weights of models of one architecture, such as one before and after fine-tuning.

Reference: Wortsman et al., "Robust fine-tuning of zero-shot models", CVPR 2022.
"""

import argparse
from pathlib import Path

import numpy as np

from crack_tf.class_names import CRACK
from crack_tf.models import load_model
from crack_tf.models.registry import class_names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="the .keras files to average")
    parser.add_argument("--out", type=Path, required=True, help="the .keras file to write")
    parser.add_argument("--crack-bias", type=float, help="added to a classifier's crack logit")
    arguments = parser.parse_args()

    models = [load_model(path) for path in arguments.models]
    for layer in models[0].layers:
        weights = [model.get_layer(layer.name).get_weights() for model in models]
        layer.set_weights([np.mean(arrays, axis=0) for arrays in zip(*weights, strict=True)])
    if arguments.crack_bias:
        bias = models[0].get_layer("class_maps").bias
        is_crack = np.array(class_names(models[0])) == CRACK
        bias.assign_add(np.float32(arguments.crack_bias) * is_crack)
    models[0].save(arguments.out)


if __name__ == "__main__":
    main()
