import hashlib

import numpy as np

from jisrc.files.datasets import load_faces

# Of the 400 images in the original release, after each pixel of 13 is made 10.
ORIGINAL_DIGEST = "22b0c4cf22b4575532fa268fa6dce9fef484b992ce68e2fc8f118283e9579ad9"


def test_the_repaired_faces_are_the_original_ones():
    images, labels, credit = load_faces()
    assert images.shape == (400, 112, 92)
    assert np.bincount(labels)[1:].tolist() == [10] * 40
    assert "Olivetti Research Laboratory" in credit
    comparable = np.where(images == 13, 10, images).astype(np.uint8)
    assert hashlib.sha256(comparable.tobytes()).hexdigest() == ORIGINAL_DIGEST
