import numpy as np
import pytest
from measurement_samples import create_random_mask
from scipy import ndimage
from skimage.morphology import thin

from crack_tf.measurement.skeleton import Skeleton, fill_small_holes


@pytest.mark.parametrize("seed", range(40))
def test_skeleton_matches_scikit_image(seed):
    mask = create_random_mask(seed)
    filled = fill_small_holes(mask) > 0

    y, x = np.nonzero(thin(filled))

    assert np.array_equal(Skeleton(mask).points, np.column_stack([x, y]))
    assert np.all(mask <= filled)
    assert np.all(filled <= ndimage.binary_fill_holes(mask))
