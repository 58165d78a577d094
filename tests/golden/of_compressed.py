"""Each way of storing a block: in planes of each width, rotated or not, and as it is."""

import numpy as np

from support import assert_same

OPTIONS = {"compress": True}


def examples():
    steps = np.arange(33_000)
    noise = steps[:8300].astype("u8") * np.uint64(0x9E3779B97F4A7C15)
    return {
        "small": [np.float32([1.5, -2.5]), np.zeros(500, "f4")],
        "two blocks": np.zeros(2_100_000, "u1"),
        "int16": steps.astype("u2"),
        "float32": ((steps % 256 - 128) / 8).astype("f4"),
        "int64": steps.astype("i8") * -3,
        "noise": (noise ^ noise >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9),
        "text": ["the document is compressed too"] * 50,
    }


check = assert_same
