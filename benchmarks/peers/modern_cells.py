"""Times a step of each recent cell beside PyTorch and ONNX Runtime: ./compare modern-cells PROGRAM.

The peers run the papers' equations for one step, with the state as inputs and outputs.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as f

from compare import PEERS, Timer, onnx_timers, output_of, python_timer, report

Weights = dict[str, Tensor]
Shape = tuple[int, ...]
Step = Callable[..., tuple[Tensor, ...]]
D, HEADS, E, N = 128, 4, 256, 16


def linear(w: Weights, name: str, x: Tensor) -> Tensor:
    return f.linear(x, w[f"{name}.weight"], w.get(f"{name}.bias"))


def min_gru(w: Weights, x: Tensor, h: Tensor) -> tuple[Tensor, ...]:
    raw, gate = linear(w, "to_hidden_and_gate", x).chunk(2, 1)
    h = h + gate.sigmoid() * (torch.where(raw < 0, raw.sigmoid(), raw + 0.5) - h)
    return h, h


def slstm(w: Weights, x: Tensor, h: Tensor, c: Tensor, n: Tensor, m: Tensor) -> tuple[Tensor, ...]:
    back = h.view(-1, HEADS, D // HEADS).transpose(0, 1) @ w["recurrent"].transpose(1, 2)
    back = back.view(HEADS, -1, 4, D // HEADS).permute(1, 2, 0, 3).flatten(1)
    i, forget, z, o = (linear(w, "input", x) + back).chunk(4, 1)
    kept = m - f.softplus(-forget)
    m = torch.where(n == 0, i, torch.maximum(i, kept))
    write, keep = (i - m).exp(), (kept - m).clamp(max=0).exp()
    c, n = keep * c + write * z.tanh(), keep * n + write
    h = o.sigmoid() * c / n
    return h, h, c, n, m


def mlstm(w: Weights, x: Tensor, c: Tensor, n: Tensor, m: Tensor) -> tuple[Tensor, ...]:
    q, k, v = (linear(w, name, x).unflatten(1, (HEADS, -1)) for name in "qkv")
    i, forget = (15 * (linear(w, f"{g}gate_preact", x) / 15).tanh()[..., None] for g in "if")
    kept = m - f.softplus(-forget)
    m = torch.maximum(i, kept)
    keep, k, q = (kept - m).exp(), (i - m).exp() * k, q * N**-0.5
    c, n = keep[..., None] * c + k[..., None] * v[:, :, None], keep * n + k
    h = (q[:, :, None] @ c)[:, :, 0] / (
        torch.maximum((q * n).sum(2, True).abs(), (-m).exp()) + 1e-6
    )
    y = f.layer_norm(h, (D // HEADS,), eps=1e-6).flatten(1) * w["multihead_norm.weight"]
    return linear(w, "out_proj", linear(w, "ogate_preact", x).sigmoid() * y), c, n, m


def convolved(w: Weights, x: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
    window = torch.cat([past, x[:, None]], 1)
    return f.silu((window * w["conv1d.weight"][:, 0].T).sum(1) + w["conv1d.bias"]), window[:, 1:]


def mamba(w: Weights, x: Tensor, past: Tensor, ssm: Tensor) -> tuple[Tensor, ...]:
    u, gate = linear(w, "in_proj", x).chunk(2, 1)
    u, past = convolved(w, u, past)
    dt, b, c = linear(w, "x_proj", u).split([8, N, N], 1)
    dt = f.softplus(linear(w, "dt_proj", dt))
    ssm = (dt[:, None] * -w["A_log"].T.exp()).exp() * ssm + b[..., None] * (dt * u)[:, None]
    return linear(w, "out_proj", ((c[:, None] @ ssm)[:, 0] + w["D"] * u) * f.silu(gate)), past, ssm


def mamba2(w: Weights, x: Tensor, past: Tensor, ssm: Tensor) -> tuple[Tensor, ...]:
    gate, u, dt = linear(w, "in_proj", x).split([E, E + 2 * N, HEADS], 1)
    u, past = convolved(w, u, past)
    u, b, c = u.split([E, N, N], 1)
    u, dt = u.reshape(-1, HEADS, 1, E // HEADS), f.softplus(dt + w["dt_bias"])
    keep = (dt * -w["A_log"].exp()).exp()
    ssm = keep[..., None, None] * ssm + b[:, None, :, None] * (dt[..., None, None] * u)
    y = (c[:, None, None] @ ssm + w["D"][:, None, None] * u).flatten(1) * f.silu(gate)
    y = y * (y.square().mean(1, True) + 1e-5).rsqrt() * w["norm.weight"]
    return linear(w, "out_proj", y), past, ssm


def rwkv7(w: Weights, x: Tensor, last: Tensor, wkv: Tensor) -> tuple[Tensor, ...]:
    def rows(t: Tensor) -> Tensor:
        return t.reshape(-1, 2, 1, D // 2)

    change = last - x
    xr, xw, xk, xv, xa, xg = (x + change * w[f"x_{name}"][0] for name in "rwkvag")
    r, k, v = linear(w, "receptance", xr), linear(w, "key", xk), rows(linear(w, "value", xv))
    a = (w["a0"][0] + xa @ w["a1"] @ w["a2"]).sigmoid()
    kept = (-0.606531 * (w["w0"][0] + (xw @ w["w1"]).tanh() @ w["w2"]).sigmoid()).exp()
    erased, k = f.normalize(rows(k * w["k_k"][0]), dim=3), k * (1 + (a - 1) * w["k_a"][0])
    wkv = rows(kept).transpose(2, 3) * wkv - (erased * rows(a)).transpose(2, 3) * (erased @ wkv)
    wkv = wkv + rows(k).transpose(2, 3) * v
    y = f.layer_norm(rows(r) @ wkv, (D // 2,), eps=64e-5).flatten(1) * w["ln_x.weight"]
    y = y + w["ln_x.bias"] + ((rows(r * k) * w["r_k"][:, None]).sum(3, True) * v).flatten(1)
    return linear(w, "output", y * ((xg @ w["g1"]).sigmoid() @ w["g2"])), x, wkv


def matrices(**shapes: Shape) -> dict[str, Shape]:
    return {f"{name}.weight": shape for name, shape in shapes.items()}


# Each has its step, the shapes of its weights, and those of a row of its state.
CELLS: dict[str, tuple[Step, dict[str, Shape], list[Shape]]] = {
    "min_gru": (min_gru, matrices(to_hidden_and_gate=(2 * D, D)), [(D,)]),
    "slstm": (
        slstm,
        matrices(input=(4 * D, D)) | {"input.bias": (4 * D,), "recurrent": (HEADS, D, D // HEADS)},
        [(D,)] * 4,
    ),
    "mlstm": (
        mlstm,
        matrices(q=(HEADS * N, D), k=(HEADS * N, D), v=(D, D), ogate_preact=(D, D), out_proj=(D, D))
        | matrices(igate_preact=(HEADS, D), fgate_preact=(HEADS, D), multihead_norm=(D,)),
        [(HEADS, N, D // HEADS), (HEADS, N), (HEADS, 1)],
    ),
    "mamba": (
        mamba,
        matrices(in_proj=(2 * E, D), conv1d=(E, 1, 4), x_proj=(8 + 2 * N, E), dt_proj=(E, 8))
        | matrices(out_proj=(D, E))
        | {"conv1d.bias": (E,), "dt_proj.bias": (E,), "A_log": (E, N), "D": (E,)},
        [(3, E), (N, E)],
    ),
    "mamba2": (
        mamba2,
        matrices(in_proj=(2 * E + 2 * N + HEADS, D), conv1d=(E + 2 * N, 1, 4), norm=(E,))
        | matrices(out_proj=(D, E))
        | {"conv1d.bias": (E + 2 * N,), "dt_bias": (HEADS,), "A_log": (HEADS,), "D": (HEADS,)},
        [(3, E + 2 * N), (HEADS, N, E // HEADS)],
    ),
    "rwkv7": (
        rwkv7,
        matrices(receptance=(D, D), key=(D, D), value=(D, D), output=(D, D), ln_x=(D,))
        | {name: (1, 1, D) for name in "x_r x_w x_k x_v x_a x_g k_k k_a w0 a0".split()}
        | {f"{name}1": (D, 32) for name in "wag"}
        | {f"{name}2": (32, D) for name in "wag"}
        | {"ln_x.bias": (D,), "r_k": (2, D // 2)},
        [(D,), (2, D // 2, D // 2)],
    ),
}


class Module(torch.nn.Module):
    def __init__(self, step: Step, weights: Weights) -> None:
        super().__init__()
        self.step, self.weights = step, weights

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.step(self.weights, *inputs)


def timers_of(kind: str, streams: int, folder: Path, args: argparse.Namespace) -> dict[str, Timer]:
    step, shapes, rows = CELLS[kind]
    weights = {name: torch.randn(shape) * 0.1 for name, shape in shapes.items()}
    xs, ys = torch.randn(3, streams, D), []
    state = [torch.zeros(streams, *shape) for shape in rows]
    for x in xs:
        y, *state = step(weights, x, *state)
        ys.append(y)
    arrays = {f"w.{name}": value for name, value in weights.items()}
    save_file(arrays | {"x": xs, "y": torch.stack(ys)}, case := folder / "case.safetensors")
    feed = {f"in{i}": value.clone().contiguous() for i, value in enumerate([xs[0], *state])}
    model = folder / "model.onnx"
    inputs = tuple(feed.values())
    torch.onnx.export(Module(step, weights), inputs, model, input_names=list(feed), dynamo=False)
    peers = onnx_timers(model, {name: value.numpy() for name, value in feed.items()}, folder, args)
    return {
        "ort": peers["ort"],
        "torch": python_timer(lambda: step(weights, *inputs), args.seconds),
        "nestrnn": lambda: float(output_of(args.program, kind, case)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="nestrnn_modern_cell")
    parser.add_argument("--only", default="", help="cells whose name holds this text")
    parser.add_argument("--seconds", type=float, default=0.15)
    parser.add_argument("--rounds", type=int, default=5)
    parser.set_defaults(threads=1)
    parser.set_defaults(int8=False)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    print(
        f"{'microseconds a step':<24}"
        + "".join(f"{h:>11}" for h in (*PEERS, "nestrnn", "", "speed-up"))
    )
    for kind in (kind for kind in CELLS if args.only in kind):
        for streams in (1, 64):
            with tempfile.TemporaryDirectory() as folder:
                report(
                    f"{kind}, {streams}",
                    timers_of(kind, streams, Path(folder), args),
                    0,
                    args.rounds,
                )


if __name__ == "__main__":
    main()
