"""Both paths against a reference that interpolates one axis at a time with NumPy."""

import unittest

import numpy as np
from crop_and_resize import crop_and_resize, gpu_count


def resampled(array, axis, start, end, samples):
    """NaN where a sample lies beyond the edge."""
    pixels = np.arange(array.shape[axis])
    parts = np.linspace(start, end, samples) if samples > 1 else np.array([(start + end) / 2])
    return np.apply_along_axis(
        lambda line: np.interp(parts * pixels[-1], pixels, line, np.nan, np.nan), axis, array
    )


def reference(images, boxes, owners, size, outside):
    crops = []
    for (top, left, bottom, right), owner in zip(boxes.astype(float), owners):  # noqa: B905
        rows = resampled(images[owner], 1, top, bottom, size[0])
        crops.append(resampled(rows, 2, left, right, size[1]))
    return np.nan_to_num(crops, nan=outside)


class OnCpu(unittest.TestCase):
    gpu = False

    def setUp(self):
        self.random = np.random.default_rng(0)
        self.images = self.random.random((2, 3, 17, 23), np.float32)

    def test_matches_the_reference(self):
        # Some boxes are flipped, and some reach beyond the edge.
        boxes = self.random.uniform(-0.2, 1.2, (20, 4)).astype(np.float32)
        owners = self.random.integers(2, size=20)
        for size in [(7, 5), (1, 1), (32, 40)]:
            crops = crop_and_resize(self.images, boxes, owners, size, outside=-1, gpu=self.gpu)
            expected = reference(self.images, boxes, owners, size, -1)
            np.testing.assert_allclose(crops, expected, atol=1e-5)

    def test_the_whole_image_at_its_own_size_is_unchanged(self):
        crops = crop_and_resize(self.images, [[0, 0, 1, 1]], [1], (17, 23), gpu=self.gpu)
        np.testing.assert_allclose(crops[0], self.images[1], atol=1e-5)

    def test_a_box_of_no_image_is_refused(self):
        with self.assertRaises(IndexError):
            crop_and_resize(self.images, [[0, 0, 1, 1]], [2], (4, 4), gpu=self.gpu)


@unittest.skipUnless(gpu_count(), "needs a GPU, and a build with CUDA")
class OnGpu(OnCpu):
    gpu = True
