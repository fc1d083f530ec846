"""Writes tests/pytorch/files: small networks from both of PyTorch's exporters, and its own answers.

    python tests/pytorch/export.py      needs torch, onnx and onnxscript

The files are kept in the repository, so that the tests need no PyTorch.
"""

import json
from pathlib import Path

import onnx
import torch
import torch.nn.functional as F
from torch import nn

FILES = Path(__file__).resolve().parent / "files"


class Formula(nn.Module):
    def __init__(self, formula, **layers):
        super().__init__()
        self.formula = formula
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.formula(self, x)


def dense():
    activations = (
        nn.ReLU(),
        nn.LeakyReLU(0.2),
        nn.SiLU(),
        nn.GELU(),
        nn.GELU("tanh"),
        nn.Tanh(),
        nn.Softplus(2),
        nn.Sigmoid(),
    )
    layers = nn.ModuleList(nn.Sequential(nn.Linear(5, 5), one) for one in activations)

    def formula(net, x):
        h = net.first(x)
        for layer in net.layers:
            h = h + layer(h)
        return (
            net.last(torch.cat([h, x[:, 1:]], 1)).squeeze(-1)
            - (x.pow(2) + 1).sqrt().mean(1)
            + (-x[:, 0]).exp()
            + F.softplus(60 * x).sum(1) / 60
        )

    return Formula(formula, first=nn.Linear(3, 5), layers=layers, last=nn.Linear(7, 1, bias=False))


def residual():
    norm = nn.BatchNorm2d(4)
    for values in (norm.running_mean, norm.running_var, norm.weight.data, norm.bias.data):
        values.uniform_(0.5, 2)

    def formula(net, x):
        h = net.norm(F.silu(net.stem((x - 0.5) / 0.25)))
        h = h + F.gelu(net.grouped(h)) + net.dilated(h) * torch.sigmoid(net.flat(h))
        h = F.leaky_relu(net.down(F.pad(h, (1, 0, 0, 2))))
        gate = net.gate(F.adaptive_avg_pool2d(h, 1).flatten(1))
        return net.head(h.permute(0, 2, 3, 1).reshape(h.size(0), -1)) + gate

    return Formula(
        formula,
        stem=nn.Conv2d(3, 4, 3, padding=1),
        norm=norm,
        grouped=nn.Conv2d(4, 4, 4, padding="same", groups=2),
        dilated=nn.Conv2d(4, 4, 3, padding=2, dilation=2, bias=False),
        flat=nn.Conv2d(4, 4, (1, 3), padding=(0, 1), padding_mode="circular"),
        down=nn.Conv2d(4, 6, 3, stride=2),
        gate=nn.Linear(6, 1),
        head=nn.Linear(6 * 4 * 3, 1),
    )


def pooling():
    pools = (
        nn.MaxPool2d(2),
        nn.MaxPool2d(3, 2, 1),
        nn.MaxPool2d((2, 3), 2, ceil_mode=True),
        nn.MaxPool2d(2, 1, dilation=2),
        nn.AvgPool2d(2),
        nn.AvgPool2d(3, 2, 1),
        nn.AvgPool2d(3, (2, 1), 1, count_include_pad=False),
        nn.AvgPool2d(2, 2, ceil_mode=True),
    )

    def formula(net, x):
        # Pooling x itself meets ties, as its values are few.
        maps = (x, net.conv(x) - 1)
        return sum(
            torch.tanh(pool(h)).flatten(1).sum(1) * (1 + i / 4)
            for i, pool in enumerate(pools)
            for h in maps
        )

    return Formula(formula, conv=nn.Conv2d(1, 2, 3, padding=1))


def periodic():
    def formula(net, x):
        return F.softplus(net.second(F.relu(net.first(x)))).sum((1, 2, 3))

    circular = {"padding": 1, "padding_mode": "circular"}
    return Formula(
        formula, first=nn.Conv2d(1, 4, 3, **circular), second=nn.Conv2d(4, 3, 4, 2, **circular)
    )


def averaged():
    return Formula(
        lambda net, x: net.head(torch.tanh(net.conv(x)).mean((2, 3))),
        conv=nn.Conv2d(2, 3, 3),
        head=nn.Linear(3, 1),
    )


def export(name, net, example, free, exporter, opset=None):
    path = FILES / f"{name}.{exporter}.onnx"
    if exporter == "dynamo":
        options = {
            "dynamic_shapes": (dict.fromkeys(free, torch.export.Dim.DYNAMIC),) if free else None
        }
    else:
        options = {"input_names": ["x"], "dynamic_axes": {"x": {axis: f"a{axis}" for axis in free}}}
    torch.onnx.export(
        net.eval(),
        (example,),
        path,
        dynamo=exporter == "dynamo",
        opset_version=opset,
        verbose=False,
        **options,
    )
    # The exporters note stack traces, with this machine's paths in them.
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    graph.ClearField("value_info")
    path.write_bytes(model.SerializeToString())
    data = path.with_suffix(".onnx.data")
    if data.exists() and data.stat().st_size == 0:
        data.unlink()


# The network, the shape that it is exported with, its free axes, and the shape that it is tried on.
CASES = (
    (dense, (1, 3), (), (4, 3)),
    (residual, (2, 3, 7, 6), (), (3, 3, 7, 6)),
    (residual, (2, 3, 7, 6), (0,), (1, 3, 7, 6)),
    (pooling, (1, 1, 7, 6), (), (2, 1, 7, 6)),
    (periodic, (2, 1, 8, 8), (0, 2, 3), (1, 1, 6, 10)),
    (averaged, (2, 2, 8, 8), (0, 2, 3), (2, 2, 5, 7)),
)

FILES.mkdir(exist_ok=True)
answers = []
for seed, (make, shape, free, tried) in enumerate(CASES):
    torch.manual_seed(seed)
    name, net = make.__name__ + ("-free" if free else ""), make()
    exporters = {"dynamo": None, "script": None, "opset12": 12}
    for exporter, opset in exporters.items():
        # Opset 12 cannot say that a pool is dilated or rounds up in the same way.
        if not (exporter == "opset12" and make is pooling):
            export(name, net, torch.randn(shape), free, exporter, opset)
    x = ((2 * torch.randn(tried)).round() / 2).double().requires_grad_()
    f = net.double()(x).flatten()
    # Normalisation is folded on import, so its own weights have no counterpart.
    weights = [w for key, w in net.named_parameters() if not key.startswith("norm")]
    slope, *weight_slopes = torch.autograd.grad(f.sum(), [x, *weights])
    norms = torch.stack([one.norm() for one in weight_slopes])
    values = {
        key: [round(v, 7) for v in tensor.flatten().tolist()]
        for key, tensor in {"x": x, "f": f, "slope": slope, "weight_slope_norms": norms}.items()
    }
    answers.append(json.dumps({"name": name, "shape": tried, **values}))
(FILES / "answers.jsonl").write_text("\n".join(answers) + "\n")

for name, formula in {
    "sine": lambda _, x: torch.sin(x).sum(1),
    "vector": lambda _, x: torch.tanh(x),
    "batch-mean": lambda _, x: (x - x.mean(0, keepdim=True)).sum(1),
}.items():
    export(f"refused-{name}", Formula(formula), torch.randn(2, 3), (), "script")

torch.manual_seed(0)
table = nn.Sequential(nn.Linear(2, 12), nn.SiLU(), nn.Linear(12, 12), nn.SiLU(), nn.Linear(12, 1))
export("table", table, torch.randn(1, 2), (), "dynamo")
