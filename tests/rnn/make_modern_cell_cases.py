"""Writes tests/data/modern-cells.safetensors, and the two checkpoints in tests/data/mamba.

The expected values come from each cell's own authors, or from transformers. It needs torch,
safetensors, transformers, xlstm, mlstm_kernels, rwkv and minGRU-pytorch.
"""

import os
from pathlib import Path

os.environ |= {"RWKV_V7_ON": "1", "RWKV_JIT_ON": "0"}

import torch
import transformers
from minGRU_pytorch import minGRU
from rwkv.model import RWKV_x070_TMix_one
from safetensors.torch import save_file
from xlstm.blocks.slstm.src.vanilla import slstm_forward
from xlstm.blocks.slstm.src.vanilla.slstm import slstm_forward_pointwise
from xlstm.xlstm_large.model import mLSTMBackendConfig, mLSTMLayer, mLSTMLayerConfig

DATA = Path(__file__).parent.parent / "data"
BATCH, STEPS, WIDTH = 3, 24, 12
ARRAYS = {}


def shaken(module, spread=0.3):
    """Initial weights are often zeros or ones, which would hide a mistake."""
    for parameter in module.parameters():
        parameter += torch.randn_like(parameter) * spread
    return module.eval()


def case(name, weights, x, y, **more):
    """Sequences are [batch, steps, ...] here, and time-major in the file."""
    ARRAYS.update({f"{name}/weights/{k}": w.clone().contiguous() for k, w in weights.items()})
    for key, value in {"x": x, "y": y, **more}.items():
        ARRAYS[f"{name}/{key}"] = value.transpose(0, 1).clone().contiguous()


def min_gru(x):
    for name, factor in [("min_gru", 1.0), ("min_gru_expanded", 1.5)]:
        module = shaken(minGRU(WIDTH, factor))
        case(name, module.state_dict(), x, module(x))


def slstm(x):
    heads, size = 2, 5
    layer = shaken(torch.nn.Linear(WIDTH, 4 * heads * size), 1)
    recurrent = torch.randn(heads, 4 * size, size) * 0.5
    start = torch.zeros(4, BATCH, heads * size)
    gates = (x @ layer.weight.T).transpose(0, 1)
    states, _, _ = slstm_forward(gates, start, recurrent, layer.bias, slstm_forward_pointwise)
    weights = {"input.weight": layer.weight, "input.bias": layer.bias, "recurrent": recurrent}
    case("slstm", weights, x, states[0, 1:].transpose(0, 1))


def mlstm(x):
    backend = mLSTMBackendConfig(
        chunkwise_kernel="chunkwise--native_autograd",
        sequence_kernel="native_sequence__native",
        step_kernel="native",
        mode="train",
        chunk_size=8,
        return_last_states=True,
        autocast_kernel_dtype="float32",
    )
    for name, bias in [("mlstm", False), ("mlstm_biased", True)]:
        module = shaken(mLSTMLayer(mLSTMLayerConfig(WIDTH, 2, bias, mlstm_backend=backend)))
        case(name, module.state_dict(), x, module(x)[0])


def generate(model, prompt):
    """Without a mask, the token 0 would be taken for padding."""
    mask = torch.ones_like(prompt)
    return model.generate(prompt, attention_mask=mask, max_new_tokens=10, do_sample=False)


def mamba(x):
    common = {"vocab_size": 20, "hidden_size": WIDTH, "state_size": 5, "num_hidden_layers": 2}
    common |= {"eos_token_id": None, "layer_norm_epsilon": 1e-3}
    first = transformers.MambaConfig(**common, time_step_rank=3)
    second = transformers.Mamba2Config(**common, num_heads=4, head_dim=6, n_groups=2, chunk_size=8)
    for name, model in [
        ("mamba", transformers.MambaForCausalLM(first)),
        ("mamba2", transformers.Mamba2ForCausalLM(second)),
    ]:
        mixer = shaken(model, 0.2).backbone.layers[0].mixer
        case(name, mixer.state_dict(), x, mixer(x))
        shaken(model, 0.55)  # or it would repeat one token
        folder = DATA / "mamba" / name
        model.save_pretrained(folder, max_shard_size="8KB" if name == "mamba2" else "1GB")
        prompts = [torch.randint(20, (1, length)) for length in (1, 19, 4, 7, 2)]
        texts = [generate(model, p)[0, p.shape[1] :] for p in prompts]
        for file, rows in [("prompts.txt", [p[0] for p in prompts]), ("expected.txt", texts)]:
            (folder / file).write_text("".join(" ".join(map(str, r.tolist())) + "\n" for r in rows))
        (folder / "generation_config.json").unlink()


def rwkv7(x):
    heads, size = 3, 4
    vector = (1, 1, WIDTH)
    shapes = {f"x_{k}": vector for k in "rwkvag"}
    for k in "wav":
        shapes |= {f"{k}0": vector, f"{k}1": (WIDTH, 5), f"{k}2": (5, WIDTH)}
    shapes |= {"g1": (WIDTH, 6), "g2": (6, WIDTH), "k_k": vector, "k_a": vector}
    shapes["r_k"] = (heads, size)
    shapes |= {f"{k}.weight": (WIDTH, WIDTH) for k in ["receptance", "key", "value", "output"]}
    shapes |= {"ln_x.weight": (WIDTH,), "ln_x.bias": (WIDTH,)}
    for layer, name in enumerate(["rwkv7_first", "rwkv7_later"]):
        weights = {k: torch.randn(shape) * 0.4 for k, shape in shapes.items()}
        # As the package prepares a checkpoint.
        ready = [
            w.T if w.shape == (WIDTH, WIDTH) else w.flatten() if k == "r_k" else w.squeeze()
            for k, w in weights.items()
        ]
        y, v = torch.empty_like(x), torch.randn_like(x)
        for row in range(BATCH):
            last, state = torch.zeros(WIDTH), torch.zeros(heads, size, size)
            for t in range(STEPS):
                y[row, t], last, state, v[row, t] = RWKV_x070_TMix_one(
                    layer, heads, size, x[row, t], last, v[row, t], state, *ready
                )
        case(name, weights, x, y, v=v)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    for family in [min_gru, slstm, mlstm, mamba, rwkv7]:
        family(torch.randn(BATCH, STEPS, WIDTH))
    save_file(ARRAYS, DATA / "modern-cells.safetensors")
