"""The workloads of the peer comparison, and their export in the ONNX backend-test layout.

    python workloads.py OUTDIR [NAME...] [--keep]

writes OUTDIR/NAME/model.onnx and OUTDIR/NAME/test_data_set_0/{input,output}_K.pb.
Weights and inputs are seeded. Expected outputs are computed in float64, then cast.
"""

# Lint runs without PyTorch, whose types are then Any.
# mypy: disable-error-code="import-not-found", allow-subclassing-any

import argparse
import copy
import math
from collections.abc import Callable
from pathlib import Path

import onnx
import torch
import torch.nn.functional as F
from onnx import numpy_helper
from torch import Tensor, nn, randn

OPSET = 18
SEED = 0

Case = tuple[nn.Module, list[Tensor]]


class Kernel(nn.Module):
    """Calls fn(*inputs, **weights)."""

    def __init__(self, fn: Callable[..., Tensor | tuple[Tensor, ...]], **weights: Tensor):
        super().__init__()
        self.fn = fn
        for name, value in weights.items():
            self.register_parameter(name, nn.Parameter(value))

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return self.fn(*inputs, **self._parameters)


def deep_wide(batch: int) -> Case:
    def fn(ad: Tensor, user: Tensor, wide: Tensor,
           mu: Tensor, sigma: Tensor, fc_w: Tensor, fc_b: Tensor) -> Tensor:
        wide = torch.clamp((wide + mu) * sigma, 0.0, 10.0)
        dot = torch.bmm(ad, user.transpose(1, 2)).flatten(1)
        return torch.sigmoid(torch.addmm(fc_b, torch.cat([dot, wide], 1), fc_w.t()))

    # fc_w is small so that the sigmoid does not saturate and hide errors.
    model = Kernel(fn, mu=randn(1, 50), sigma=randn(1, 50), fc_w=randn(1, 51) / 10, fc_b=randn(1))
    return model, [randn(batch, 1, 32), randn(batch, 1, 32), randn(batch, 50)]


def lstm_gates(from_x: Tensor, from_h: Tensor, c: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    i, f, g, o = (from_x + from_h + bias).chunk(4, 1)
    c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
    return torch.sigmoid(o) * torch.tanh(c), c


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return torch.softmax(q @ k.transpose(-2, -1) / math.sqrt(q.shape[-1]), -1) @ v


def gemm(m: int, k: int, n: int) -> Case:
    return Kernel(torch.matmul), [randn(m, k), randn(k, n)]


def mlp(hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(hidden, 4 * hidden), nn.GELU(), nn.Linear(4 * hidden, hidden))


class EncoderLayer(nn.Module):
    """A post-norm BERT layer, without an attention mask."""

    def __init__(self, hidden: int, heads: int):
        super().__init__()
        self.heads = heads
        self.q, self.k, self.v, self.out = (nn.Linear(hidden, hidden) for _ in range(4))
        self.mlp = mlp(hidden)
        self.norm1, self.norm2 = (nn.LayerNorm(hidden, eps=1e-12) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        batch, seq, _ = x.shape
        q, k, v = (f(x).view(batch, seq, self.heads, -1).transpose(1, 2)
                   for f in (self.q, self.k, self.v))
        x = self.norm1(x + self.out(attention(q, k, v).transpose(1, 2).reshape(x.shape)))
        return self.norm2(x + self.mlp(x))


class MiniLM(nn.Module):
    def __init__(self, vocab: int, seq: int, hidden: int, heads: int, layers: int):
        super().__init__()
        self.words = nn.Embedding(vocab, hidden)
        self.positions = nn.Parameter(randn(seq, hidden))
        self.norm = nn.LayerNorm(hidden, eps=1e-12)
        self.layers = nn.Sequential(*(EncoderLayer(hidden, heads) for _ in range(layers)))

    def forward(self, ids: Tensor) -> Tensor:
        return self.layers(self.norm(self.words(ids) + self.positions))


def conv_bn(cin: int, cout: int, size: int, stride: int) -> nn.Module:
    # The bias is redundant, but without one onnxscript 0.5 folds batch norm wrongly:
    # convolutions that read the same input end up sharing one folded bias.
    conv = nn.Conv2d(cin, cout, size, stride, size // 2)
    nn.init.kaiming_normal_(conv.weight)
    return nn.Sequential(conv, nn.BatchNorm2d(cout))


class BasicBlock(nn.Module):
    def __init__(self, cin: int, cout: int):
        super().__init__()
        stride = cout // cin
        self.body = nn.Sequential(conv_bn(cin, cout, 3, stride), nn.ReLU(), conv_bn(cout, cout, 3, 1))
        self.skip = nn.Identity() if stride == 1 else conv_bn(cin, cout, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.skip(x))


def resnet18() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    return nn.Sequential(
        conv_bn(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1),
        *map(BasicBlock, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


WORKLOADS: dict[str, Callable[[], Case]] = {
    "deep_wide_b1": lambda: deep_wide(1),
    "deep_wide_b256": lambda: deep_wide(256),
    "lstm_cell": lambda: (
        Kernel(lstm_gates, bias=randn(2048)), [randn(64, 2048), randn(64, 2048), randn(64, 512)]),
    "bias_gelu": lambda: (
        Kernel(lambda x, bias: F.gelu(x + bias), bias=randn(3072)), [randn(512, 3072)]),
    "pointwise_chain": lambda: (
        Kernel(lambda a, b, c: torch.relu(a * b + c) * 0.5 - a), [randn(1 << 24) for _ in range(3)]),
    "softmax": lambda: (nn.Softmax(-1), [randn(4096, 1024)]),
    "layernorm_residual": lambda: (
        Kernel(lambda x, skip, gain, bias: F.layer_norm(x + skip, (768,), gain, bias),
               gain=randn(768), bias=randn(768)),
        [randn(4096, 768), randn(4096, 768)]),
    "rmsnorm": lambda: (nn.RMSNorm(4096, eps=1e-6), [randn(2048, 4096)]),
    "sum_rows": lambda: (Kernel(lambda x: x.sum(1)), [randn(4096, 4096)]),
    "sum_cols": lambda: (Kernel(lambda x: x.sum(0)), [randn(4096, 4096)]),
    # With b first, PyTorch lays the result out row-major, as ONNX requires.
    "transpose_add": lambda: (Kernel(lambda a, b: b + a.t()), [randn(2048, 2048), randn(2048, 2048)]),
    "gemm_64": lambda: gemm(64, 64, 64),
    "gemm_256": lambda: gemm(256, 256, 256),
    "gemm_1024": lambda: gemm(1024, 1024, 1024),
    "gemm_2048": lambda: gemm(2048, 2048, 2048),
    "gemm_odd": lambda: gemm(1000, 999, 1001),
    "gemv": lambda: (nn.Linear(4096, 4096, bias=False), [randn(1, 4096)]),
    "mlp": lambda: (mlp(768), [randn(128, 768)]),
    "attention": lambda: (Kernel(attention), [randn(1, 12, 1024, 64) for _ in range(3)]),
    "conv3x3_relu": lambda: (
        nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.ReLU()), [randn(1, 64, 56, 56)]),
    "depthwise3x3": lambda: (nn.Conv2d(128, 128, 3, padding=1, groups=128), [randn(1, 128, 56, 56)]),
    "bert_layer": lambda: (EncoderLayer(768, 12), [randn(1, 128, 768)]),
    "resnet18": lambda: (resnet18(), [randn(1, 3, 224, 224)]),
    "minilm": lambda: (
        MiniLM(vocab=1000, seq=128, hidden=384, heads=12, layers=6), [torch.randint(1000, (1, 128))]),
}


def build(name: str) -> Case:
    torch.manual_seed(SEED)
    model, inputs = WORKLOADS[name]()
    model.eval().requires_grad_(False)
    # Norm layers start as ones and zeros, which an optimiser could fold away.
    for layer in model.modules():
        if isinstance(layer, (nn.BatchNorm2d, nn.LayerNorm, nn.RMSNorm)):
            for key, value in layer.state_dict().items():
                if key in ("weight", "running_var"):
                    value.uniform_(0.5, 1.5)
                elif key in ("bias", "running_mean"):
                    value.normal_(0.0, 0.1)
    return model, inputs


def export(name: str, folder: Path) -> None:
    model, inputs = build(name)
    result = copy.deepcopy(model).double()(*(x.double() if x.is_floating_point() else x for x in inputs))
    outputs = [y.float() for y in (result if isinstance(result, tuple) else [result])]
    named_inputs = {f"input_{k}": x for k, x in enumerate(inputs)}
    named_outputs = {f"output_{k}": y for k, y in enumerate(outputs)}

    proto = torch.onnx.export(
        model, tuple(inputs), input_names=list(named_inputs), output_names=list(named_outputs),
        opset_version=OPSET, dynamo=True, verbose=False).model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with local paths
    onnx.checker.check_model(proto, full_check=True)

    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    for key, tensor in (named_inputs | named_outputs).items():
        onnx.save_tensor(numpy_helper.from_array(tensor.numpy(), key), data / f"{key}.pb")
    onnx.save(proto, folder / "model.onnx")  # last, since it marks the case as complete
    print(f"{name}: {' '.join(sorted({node.op_type for node in proto.graph.node}))}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("outdir", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--keep", action="store_true", help="leave alone those that exist")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.names if name not in WORKLOADS]:
        parser.error(f"unknown workload {', '.join(unknown)}; choose from {', '.join(WORKLOADS)}")
    for name in args.names or WORKLOADS:
        if not (args.keep and (args.outdir / name / "model.onnx").exists()):
            export(name, args.outdir / name)


if __name__ == "__main__":
    main()
