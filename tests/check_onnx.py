"""onnx.checker accepts every kind of file that the trainer writes, and CUDA has every op.

python tests/check_onnx.py TRAINER
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from cuda_kernels import LISTED, nodes_without_a_kernel

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "models"
POOLING = ROOT / "tests/pytorch/files/pooling.script.onnx"

trainer = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as folder:
    random = np.random.default_rng(0)
    np.save(f"{folder}/rows.npy", random.standard_normal((50, 3)))
    np.save(f"{folder}/stack.npy", random.random((6, 9, 8)))
    _, *item = onnx.load(POOLING).graph.input[0].type.tensor_type.shape.dim
    channels, height, width = (axis.dim_value for axis in item)
    np.save(f"{folder}/pooled.npy", random.random((6, height, width, channels)))
    others = {
        "frame": [MODELS / "ground.png", "--model", "frame", "--steps", "2"],
        "frame-object": ["stack.npy", "--model", "frame-object", "--optimiser", "sgd"],
        "object": ["stack.npy", "--reference", "uniform"],
        "ica": ["rows.npy", "--clusters", "2", "--rule", "nce", "--restarts", "1"],
        "free": ["rows.npy", "--base", "learned"],
        "mlp": ["rows.npy", "--reference", "uniform"],
        "gelu": ["rows.npy", "--activation", "gelu", "--rule", "short-run"],
        "tanh": ["stack.npy", "--activation", "tanh", "--rule", "cd"],
        "pooling": ["pooled.npy", "--net", POOLING],
    }
    for arguments in (
        *(
            ["fit", *data, "--updates", "1", "--save-graph", name, "-o", f"{name}.onnx"]
            for name, data in others.items()
        ),
        ["import", POOLING, "-o", "imported.onnx"],
        ["fit", MODELS / "bricks.png", "--updates", "4", "--save-graph", "."],
        ["fit", MODELS / "grass.png", "--updates", "1", "--levels", "1", "-o", "one-level.onnx"],
        ["export", "model.onnx", "--f16", "-o", "small.onnx"],
    ):
        subprocess.run([trainer, *arguments], cwd=folder, check=True)
    files = [*Path(folder).rglob("*.onnx"), *MODELS.glob("*.onnx")]
    assert len(files) == 45, files
    trained_ops = set()
    for file in files:
        model = onnx.load(file)
        onnx.checker.check_model(model, full_check=True)
        assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)], file
        assert not any(node.domain or "Random" in node.op_type for node in model.graph.node), file
        if model.graph.name in ("step", "gradient", "update"):
            assert not (lacking := dict(nodes_without_a_kernel(model))), (file, lacking)
            trained_ops |= {node.op_type for node in model.graph.node}

# Every other graph that training runs is spelled by the same code, so it has no other ops.
spelling = (ROOT / "trainer/src/graph/lower.rs").read_text()
unchecked = set(re.findall(r'"([A-Z]\w+)"', spelling)) - trained_ops
assert not unchecked, unchecked
assert f'"{LISTED["onnxruntime"]}"' in (ROOT / "trainer/src/session/wheel.rs").read_text()
integers = onnx.parser.parse_model(
    '<opset_import: ["": 17]> g (int64[1] x) => (int64[1] y) { y = Relu(x) }'
)
assert list(nodes_without_a_kernel(integers)), "the check must notice a type that CUDA lacks"
print(f"onnx.checker accepts all {len(files)} files, and CUDA has all {len(trained_ops)} ops")
