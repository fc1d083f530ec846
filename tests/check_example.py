"""The example in docs/python.md makes what the runtime makes, but for its random numbers.

python tests/check_example.py RUNTIME
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent


def statistics(path):
    """The mean, and the contrast at distances from 1 to 8 pixels."""
    pixels = np.asarray(Image.open(path), "f")
    steps = [pixels - np.roll(pixels, shift, axis) for shift in (1, 2, 8) for axis in (0, 1)]
    return pixels.shape, [pixels.mean(), *(np.abs(step).mean() for step in steps)]


example = (ROOT / "docs/python.md").read_text().split("```python\n")[1].split("```")[0]
with tempfile.TemporaryDirectory() as folder:
    theirs, ours = f"{folder}/python.png", f"{folder}/runtime.png"
    for model in (ROOT / "models/gravel.onnx", ROOT / "models/ground.onnx"):
        quiet = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
        subprocess.run([sys.executable, "-c", example, model, theirs], env=quiet, check=True)
        subprocess.run([sys.argv[1], "synthesize", model, "--size=256x256", "-o", ours], check=True)
        (shape, found), (expected_shape, expected) = statistics(theirs), statistics(ours)
        assert shape == expected_shape, (shape, expected_shape)
        np.testing.assert_allclose(found, expected, rtol=0.05)
print("the Python example agrees with the runtime")
