"""Trains one of `runs.RUNS`. See README.md in this directory."""

import argparse
import math
import time
from pathlib import Path

import keras
import numpy as np
from crops import CropSampler
from objectives import LOSSES
from runs import RUNS

from crack_tf.filesystem import write_atomically
from crack_tf.inference.segmenter import Segmenter
from crack_tf.inference.verifier import DOWNSCALE_FACTOR
from crack_tf.models import load_model, verifier

WARMUP_FRACTION = 0.03
SAVE_INTERVAL_S = 180


def build_logit_model(model: keras.Model, objective: str) -> keras.Model:
    """Returns a compiled model from full-size crops to logits, which shares `model`'s weights."""
    # A classifier ends in global average pooling and a softmax, and the others in a sigmoid.
    final_layer = model.layers[-2 if objective == "classifier" else -1]
    logit_model = keras.Model(model.input, final_layer.input)
    if objective == "verifier":
        downscale = keras.layers.AveragePooling2D(DOWNSCALE_FACTOR)
        logit_model = keras.Sequential([keras.Input((None, None, 3)), downscale, logit_model])
    optimizer = keras.optimizers.AdamW(
        weight_decay=0.03, global_clipnorm=5.0, use_ema=True, ema_momentum=0.995
    )
    logit_model.compile(optimizer, LOSSES[objective])
    return logit_model


def save_weight_average(model: keras.Model, logit_model: keras.Model, path: Path) -> None:
    current_weights = model.get_weights()
    logit_model.optimizer.finalize_variable_values(logit_model.trainable_variables)
    with write_atomically(path) as temporary_path:
        model.save(temporary_path)
    model.set_weights(current_weights)


def train_model(model: keras.Model, sampler: CropSampler, minutes: float, path: Path) -> None:
    """Trains with AdamW and cosine decay by the clock, and saves a moving weight average."""
    run = sampler.run
    for layer in model.layers:
        layer.trainable = not layer.name.startswith(run.frozen_prefixes)
    logit_model = build_logit_model(model, run.objective)

    rng, losses = np.random.default_rng(0), []
    start = last_save = time.monotonic()
    while (progress := (time.monotonic() - start) / (60 * minutes)) < 1:
        warmup, decay = progress / WARMUP_FRACTION + 0.01, (1 + math.cos(math.pi * progress)) / 2
        logit_model.optimizer.learning_rate = run.learning_rate * min(warmup, decay)
        batch = np.stack([sampler.draw_example(rng) for _ in range(run.batch_size)], dtype="f4")
        logit_model.reset_metrics()
        losses.append(logit_model.train_on_batch(batch[..., :3], batch[..., 3:]))
        if time.monotonic() - last_save > SAVE_INTERVAL_S:
            print(f"Step {len(losses)}: loss {np.mean(losses[-200:]):.4f}", flush=True)
            save_weight_average(model, logit_model, path)
            last_save = time.monotonic()
    save_weight_average(model, logit_model, path)
    print(f"Finished after {len(losses)} steps.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=list(RUNS))
    parser.add_argument("--data", type=Path, required=True, help="the directory of the sets")
    parser.add_argument("--segmenter", required=True, help="the model whose errors are mined")
    parser.add_argument("--start-from", help="the initial model; by default, a new verifier")
    parser.add_argument("--minutes", type=float, required=True, help="the training time")
    parser.add_argument("--out", type=Path, required=True, help="the .keras file to write")
    arguments = parser.parse_args()

    sampler = CropSampler(arguments.data, RUNS[arguments.run], Segmenter(arguments.segmenter))
    model = load_model(arguments.start_from) if arguments.start_from else verifier(imagenet=True)
    train_model(model, sampler, arguments.minutes, arguments.out)


if __name__ == "__main__":
    main()
