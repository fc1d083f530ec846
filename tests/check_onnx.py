"""onnx.checker accepts every kind of file that the trainer writes.

python tests/check_onnx.py TRAINER
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

MODELS = Path(__file__).resolve().parent.parent / "models"

trainer = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as folder:
    for arguments in (
        ["fit", MODELS / "bricks.png", "--updates", "4", "--save-graph", "."],
        ["fit", MODELS / "grass.png", "--updates", "1", "--levels", "1", "-o", "one-level.onnx"],
        ["export", "model.onnx", "--f16", "-o", "small.onnx"],
    ):
        subprocess.run([trainer, *arguments], cwd=folder, check=True)
    files = [*Path(folder).glob("*.onnx"), *MODELS.glob("*.onnx")]
    assert len(files) == 10, files
    for file in files:
        model = onnx.load(file)
        onnx.checker.check_model(model, full_check=True)
        assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)], file
        assert not any(node.domain or "Random" in node.op_type for node in model.graph.node), file
print(f"onnx.checker accepts all {len(files)} files")
