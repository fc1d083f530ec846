"""onnx.checker accepts every kind of file that the trainer writes.

python tests/check_onnx.py TRAINER
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "models"

trainer = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as folder:
    random = np.random.default_rng(0)
    np.save(f"{folder}/rows.npy", random.standard_normal((50, 3)))
    np.save(f"{folder}/stack.npy", random.random((6, 9, 8)))
    others = {
        "frame": [MODELS / "ground.png", "--model", "frame", "--steps", "2"],
        "frame-object": ["stack.npy", "--model", "frame-object", "--optimiser", "sgd"],
        "object": ["stack.npy", "--reference", "uniform"],
        "ica": ["rows.npy", "--clusters", "2", "--rule", "nce", "--restarts", "1"],
        "free": ["rows.npy", "--base", "learned"],
        "mlp": ["rows.npy", "--reference", "uniform"],
    }
    for arguments in (
        *(
            ["fit", *data, "--updates", "1", "--save-graph", name, "-o", f"{name}.onnx"]
            for name, data in others.items()
        ),
        ["import", ROOT / "tests/pytorch/files/pooling.script.onnx", "-o", "imported.onnx"],
        ["fit", MODELS / "bricks.png", "--updates", "4", "--save-graph", "."],
        ["fit", MODELS / "grass.png", "--updates", "1", "--levels", "1", "-o", "one-level.onnx"],
        ["export", "model.onnx", "--f16", "-o", "small.onnx"],
    ):
        subprocess.run([trainer, *arguments], cwd=folder, check=True)
    files = [*Path(folder).rglob("*.onnx"), *MODELS.glob("*.onnx")]
    assert len(files) == 33, files
    for file in files:
        model = onnx.load(file)
        onnx.checker.check_model(model, full_check=True)
        assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)], file
        assert not any(node.domain or "Random" in node.op_type for node in model.graph.node), file
print(f"onnx.checker accepts all {len(files)} files")
