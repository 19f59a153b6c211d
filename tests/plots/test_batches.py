import numpy as np
import pytest
from drawing import build_threshold_segmenter, create_cracked_image

from crack_tf.plots import plot_pictures, plot_predictions, plot_samples


@pytest.mark.parametrize(("scale", "offset"), [(1 / 255, 0), (1 / 127.5, -1)])
def test_normalized_images_are_rejected_with_explanation(scale, offset):
    image, mask = create_cracked_image()
    image = image * scale + offset
    batches = [(image[None], mask[None, ..., None])]

    with pytest.raises(ValueError, match=r"0 to 255.*blank mask"):
        plot_samples(batches)
    with pytest.raises(ValueError, match=r"0 to 255.*blank mask"):
        plot_predictions(build_threshold_segmenter(), batches)
    with pytest.raises(ValueError, match="0 to 255"):
        plot_pictures({"image": image})


@pytest.mark.parametrize("channel_count", [0, 1, 2])
def test_mask_is_drawn_with_any_channel_count(channel_count):
    image, mask = create_cracked_image()
    label = [mask, mask[..., None], np.stack([~mask, mask], -1)][channel_count]

    figure = plot_samples([(image[None], label[None].astype("float32"))])

    overlay = figure.axes[1].images[0].get_array()
    assert np.array_equal(overlay[..., 0] > overlay[..., 1], mask)


def test_labels_and_errors_are_overlaid_in_their_colors():
    image, mask = create_cracked_image(row=40)
    batches = [(image[None], mask[None, ..., None].astype("float32"))]
    red, green, blue = range(3)

    def get_dominant_channel(figure, row):
        return figure.axes[-1].images[0].get_array()[row, 50].argmax()

    exact, blank, full = (
        plot_predictions(build_threshold_segmenter(darker_than), batches)
        for darker_than in (100, 0, 255)
    )

    assert get_dominant_channel(plot_samples(batches), 41) == red
    assert get_dominant_channel(exact, 41) == green  # A true positive.
    assert get_dominant_channel(blank, 41) == blue  # A false negative.
    false_positive = full.axes[-1].images[0].get_array()[10, 50].astype(int)
    assert false_positive[red] > false_positive[green] + 100
