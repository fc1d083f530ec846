"""Trains on Fashion-MNIST, and scores 2,000 fresh samples. Exits with 1 if a target is missed.

python benches/objects.py OUT [FLAG...]      flags go to `trainer fit`
"""

import sys

from commands import fit, out_and_flags, report, synthesize
from fashion import TRAINING_IMAGES
from object_score import COUNT, ends_of_scale, score

if __name__ == "__main__":
    out, flags = out_and_flags(__doc__)
    seconds = fit(TRAINING_IMAGES, out / "fashion.onnx", *flags)
    result = score(synthesize(out / "fashion.onnx", "--count", COUNT))
    met = seconds <= 600 and result["frechet"] <= 15 and result["rarest_class"] >= 0.05
    sys.exit(not report(met, seconds=seconds, **result, **ends_of_scale()))
