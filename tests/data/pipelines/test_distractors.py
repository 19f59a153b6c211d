import numpy as np

from crack_tf.data.pipelines.distractors import DistractorOverlays
from crack_tf.data.pipelines.packing import pack_image, unpack_rgb
from crack_tf.data.pipelines.sampling import StatelessRandom, derive_seed
from crack_tf.data.synthetic import add_lookalikes

SIZE = (64, 64)


def test_composite_matches_drawing_on_the_image_up_to_a_flip():
    image, mask = np.full((*SIZE, 3), 110, np.uint8), np.ones((*SIZE, 1), bool)
    candidates = []
    for index in range(8):
        rng = np.random.default_rng(derive_seed(0, "overlay", index))
        drawn = add_lookalikes(image, mask, rng)
        candidates += [[np.flip(a, axes) for a in drawn] for axes in [(), 0, 1, (0, 1)]]
    overlays = DistractorOverlays(8, SIZE, seed=0)

    results = [overlays.composite(pack_image(image), mask, StatelessRandom(i)) for i in range(20)]
    outputs = [(unpack_rgb(packed).numpy(), new_mask.numpy()) for packed, new_mask in results]

    for output, output_mask in outputs:
        errors = [np.abs(output.astype(int) - drawn).max() for drawn, _ in candidates]
        assert min(errors) <= 4
        assert any(np.array_equal(output_mask, drawn_mask) for _, drawn_mask in candidates)
    assert max(np.ptp(output) for output, _ in outputs) > 30
    assert not all(output_mask.all() for _, output_mask in outputs)
