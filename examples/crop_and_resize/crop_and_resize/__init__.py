"""Cut boxes out of images, and resample each to one size."""

import numpy as np

from crop_and_resize import _native

__all__ = ["crop_and_resize", "gpu_count"]

gpu_count = _native.gpu_count


def crop_and_resize(images, boxes, owners, size, *, outside=0.0, gpu=False):
    """Bilinear crops, shaped (boxes, channels, *size).

    `images` is (batch, channels, height, width). A box is (top, left, bottom, right), where 0 and 1
    are the first and last pixel, and `owners` gives the image of each. A point beyond the edge gets
    the value `outside`.
    """
    images = np.ascontiguousarray(images, np.float32)
    boxes = np.ascontiguousarray(boxes, np.float32)
    owners = np.ascontiguousarray(owners, np.intc)
    crops = np.empty((len(boxes), images.shape[1], *size), np.float32)
    forward = _native.gpu_forward if gpu else _native.cpu_forward
    forward(images, boxes, owners, crops, outside)
    return crops
