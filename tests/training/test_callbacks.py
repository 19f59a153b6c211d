from types import SimpleNamespace

import pytest

from crack_tf.training import Recipe
from crack_tf.training.callbacks import LearningRateSchedule

RECIPE = Recipe(learning_rate=1, epochs=1000, steps_per_epoch=1, minutes=10)


@pytest.mark.parametrize(
    ("step", "minutes", "expected"), [(0, 0, 0.05), (500, 0, 0.5), (100, 5, 0.5), (999, 0, 0)]
)
def test_learning_rate_follows_the_further_of_steps_and_time(step, minutes, expected):
    schedule = LearningRateSchedule(RECIPE, lambda: minutes)
    schedule.set_model(SimpleNamespace(optimizer=SimpleNamespace()))

    schedule.on_epoch_begin(step)
    schedule.on_train_batch_begin(0)

    assert schedule.model.optimizer.learning_rate == pytest.approx(expected, abs=0.005)


def test_compile_time_does_not_count_as_progress():
    schedule = LearningRateSchedule(RECIPE, lambda: 2)

    schedule.on_epoch_begin(0)
    schedule.on_train_batch_end(0, {"loss": 1.0})

    assert schedule.get_progress(1) == 0.001


def test_non_finite_loss_raises():
    with pytest.raises(ValueError, match="nan at step 1"):
        LearningRateSchedule(RECIPE, lambda: 0).on_train_batch_end(0, {"loss": float("nan")})
