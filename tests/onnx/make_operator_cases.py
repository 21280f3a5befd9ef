"""Writes tests/data/operators: a graph for each case, and one file of inputs and expected outputs.

The expected values come from ONNX's reference evaluator. Where that lacks an operator or a
form of it, they come from ONNX Runtime. It needs `onnx`, `onnxruntime` and `safetensors`.
"""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import save_file

FOLDER = Path(__file__).parent.parent / "data" / "operators"
RANDOM = np.random.default_rng(0)
ARRAYS = {}
LOWEST = -(2**63)


class Fed:
    """An input that is given at run time. The first always is, and others are constants."""

    def __init__(self, value):
        self.value = value


def f(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def i(*values):
    return np.array(values, np.int64)


def port(name, array):
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, dtype, array.shape)


def case(op, *inputs, opset=21, outputs=1, runtime=False, **attributes):
    domain, _, op = op.rpartition(".")
    name = f"{op}-{sum(key.startswith(f'{op}-') and key.endswith('/y0') for key in ARRAYS)}"
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    given = {k: x for k, x in zip(names, inputs, strict=True) if k}
    fed = {
        k: np.array(x.value if isinstance(x, Fed) else x)
        for k, x in given.items()
        if isinstance(x, Fed) or k == "x0"
    }
    results = [f"y{n}" for n in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)],
        "g",
        [port(k, x) for k, x in fed.items()],
        [helper.make_empty_tensor_value_info(y) for y in results],
        [numpy_helper.from_array(np.array(x), k) for k, x in given.items() if k not in fed],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets[: 1 + bool(domain)], ir_version=10)
    if runtime or domain:
        session = onnxruntime.InferenceSession(model.SerializeToString())
    else:
        session = ReferenceEvaluator(model)
    expected = dict(zip(results, map(np.array, session.run(None, fed)), strict=True))
    for output in model.graph.output:
        output.CopyFrom(port(output.name, expected[output.name]))
    onnx.save(model, FOLDER / f"{name}.onnx")
    ARRAYS.update({f"{name}/{k}": x.copy() for k, x in (fed | expected).items()})


def elementwise():
    for op in "Abs Ceil Erf Exp Floor Neg Reciprocal Relu Sigmoid Softplus Softsign Tanh".split():
        case(op, f(2, 5) * 2)
    for op in "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Mul PRelu Sub".split():
        case(op, f(2, 3), f(3))
    for op in ["And", "Or", "Xor"]:
        case(op, f(2, 4) > 0, f(4) > 0)
    for op in ["Max", "Min", "Sum"]:
        case(op, f(2, 3), f(2, 1), Fed(f(3)))
    for op in ["Elu", "HardSigmoid", "LeakyRelu", "ThresholdedRelu"]:
        case(op, f(9), alpha=0.3)
    case("Log", abs(f(4)))
    case("Sqrt", abs(f(11)))
    case("Not", f(4) > 0)
    case("Gelu", f(6))
    case("Gelu", f(6), approximate="tanh")
    case("Pow", f(4), np.float32(2))
    case("Pow", i(2, 3), i(5, 2))
    case("Mod", i(-7, 7), i(3, -3))
    case("Mod", f(5), f(5), fmod=1)
    case("Clip", f(8), None, np.float32(0.1))
    case("Clip", f(8), opset=9, min=-0.5, max=0.5)
    case("Where", f(3) > 0, f(2, 3), f(1))
    case("Cast", f(4) * 3, to=onnx.TensorProto.INT32)
    case("CastLike", i(1, 2), f(1))


def shapes():
    case("ConstantOfShape", i(2, 3), value=numpy_helper.from_array(i(7)))
    case("Expand", f(3, 1), i(2, 1, 4))
    case("Flatten", f(2, 3, 2), axis=3)
    case("Identity", f(2))
    case("Range", np.int64(9), np.int64(-2), np.int64(-4))
    case("Range", np.float32(1), np.float32(2.1), np.float32(0.25))
    case("Reshape", f(2, 3, 2), Fed(i(0, -1)))
    case("Shape", f(2, 3, 1), start=-2)
    case("Size", f(2, 3))
    case("Squeeze", f(1, 3, 1))
    case("Squeeze", f(1, 3, 1), opset=11, axes=[-1])
    case("Unsqueeze", f(2, 3), i(-1, 0))
    case("Tile", f(2, 2), i(2, 3))
    case("Transpose", f(2, 3, 2), perm=[2, 0, 1])
    case("Concat", f(2, 1), f(2, 0), f(2, 3), axis=-1)
    case("Slice", f(5, 4), i(-1, 1), i(LOWEST, 99), i(0, 1), i(-2, 2))
    case("Slice", f(5, 4), opset=9, starts=[1], ends=[-1], axes=[1])
    case("Split", f(7), outputs=3, num_outputs=3)
    case("Split", f(2, 5), opset=11, outputs=2, split=[1, 4], axis=1)
    for mode in ["reflect", "edge", "wrap"]:
        case("Pad", f(2, 3), i(2 if mode == "reflect" else 4, 2), None, i(-1), mode=mode)
    case("Pad", f(2, 3), i(1, 0, 0, 2), np.float32(5))
    case("Pad", f(2, 3), opset=9, pads=[0, 1, 1, 0], value=2.0, runtime=True)


def indexing():
    case("Gather", f(3, 4), Fed(i(-1, 0).reshape(2, 1)), axis=1)
    case("Gather", f(3, 4), np.int64(-2))
    case("GatherElements", f(3, 2), Fed(i(2, -3, 0, 1).reshape(2, 2)))
    case(
        "ScatterElements",
        f(2, 4),
        Fed(i(1, 1, -1, 0).reshape(2, 2)),
        f(2, 2),
        axis=1,
        reduction="add",
    )
    case("ScatterND", f(3, 2, 2), i(2, 1, 0, -1).reshape(2, 2), f(2, 2))
    case("ScatterND", f(3, 2), Fed(i(1, 1).reshape(2, 1)), f(2, 2), reduction="add")


def reductions():
    for op in "L1 L2 Max Mean Min Prod Sum SumSquare".split():
        case(f"Reduce{op}", f(3, 2, 5), i(0, -1), keepdims=0)
    case("ReduceMean", f(2, 3), opset=11, axes=[1])
    case("ReduceMin", f(0, 2), i(0))
    case("ArgMax", i(1, 5, 5, 2), select_last_index=1)
    case("ArgMin", f(3, 4), axis=-1, keepdims=0)
    case("TopK", f(4, 3), i(2), outputs=2, axis=0, largest=0)


def dense():
    case("MatMul", f(2, 3, 4), f(4, 5))
    case("MatMul", f(4), Fed(f(2, 4, 3)))
    case("MatMul", i(1, 2), i(3, 4))
    case("Gemm", f(3, 2), f(4, 3), f(4), transA=1, transB=1)
    case("Gemm", f(2, 3), Fed(f(3, 4)), f(2, 1), alpha=0.5, beta=2.0)
    case("Softmax", f(2, 3, 2), axis=1)
    case("LogSoftmax", f(2, 3))
    case("LayerNormalization", f(2, 3, 2), f(3, 2), f(2), outputs=3, axis=1)
    case("BatchNormalization", f(2, 3, 2), f(3), f(3), f(3), abs(f(3)))


def windows():
    case("Conv", f(2, 3, 9), f(5, 3, 3), f(5), strides=[2], pads=[2, 1])
    case("Conv", f(1, 2, 70), Fed(f(7, 2, 3)), dilations=[2], auto_pad="SAME_LOWER")
    case("Conv", f(2, 4, 6, 7), f(6, 2, 2, 3), f(6), group=2, pads=[1, 0, 0, 1])
    case("Conv", f(1, 2, 9, 12), f(3, 2, 3, 3), strides=[1, 2], auto_pad="SAME_UPPER")
    case("Conv", f(2, 16, 9, 17), f(17, 16, 3, 3) / 8, f(17), pads=[1, 1, 1, 1])
    case("ConvTranspose", f(1, 2, 5), f(2, 3, 3), f(3), dilations=[2], pads=[1, 0])
    case(
        "ConvTranspose",
        f(2, 2, 3, 4),
        f(2, 3, 2, 3),
        f(3),
        strides=[2, 3],
        output_padding=[1, 0],
        pads=[0, 1, 1, 1],
    )
    case("ConvTranspose", f(1, 1, 3, 3), f(1, 2, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")
    case("MaxPool", f(1, 2, 10), kernel_shape=[3], strides=[2], ceil_mode=1)
    case("MaxPool", f(2, 1, 5, 6), kernel_shape=[2, 2], dilations=[2, 1], pads=[1, 0, 1, 1])
    case("MaxPool", f(1, 1, 4, 5), outputs=2, kernel_shape=[2, 2], strides=[2, 2], storage_order=1)


def recurrent():
    case("RNN", f(3, 2, 2), f(1, 3, 2), f(1, 3, 3), f(1, 6), outputs=2, hidden_size=3)
    case("GRU", f(3, 2, 2), f(1, 6, 2), f(1, 6, 2), f(1, 12), outputs=2, hidden_size=2)
    case("LSTM", f(3, 2, 2), f(1, 8, 2), f(1, 8, 2), f(1, 16), outputs=2, hidden_size=2)


def running_sums():
    case("CumSum", f(2, 5, 3), np.int64(1))
    case("CumSum", f(2, 5), np.int32(-1), exclusive=1)
    case("CumSum", f(4, 3).astype(np.float64), Fed(np.int64(0)), reverse=1)
    case("CumSum", i(2**60, 1, -3, 4), np.int64(0), exclusive=1, reverse=1)
    case("CumSum", f(2, 0), np.int64(1))


def einsum():
    for equation, shapes in {
        "ij->ji": [(2, 3)],
        "ij->": [(2, 3)],
        "ba": [(2, 3)],
        "ii": [(3, 3)],
        "...ii ->...i": [(2, 3, 3)],
        "iji->ij": [(3, 2, 3)],
        "i,i": [(4,), (4,)],
        "i,j->ji": [(2,), (3,)],
        ",ij": [(), (2, 3)],
        "bij, bjk -> bik": [(2, 3, 4), (2, 4, 5)],
        "aB,Bc": [(2, 1), (3, 4)],
        "btc,chd->bhtd": [(2, 3, 4), (4, 2, 3)],
        "...ij,...jk": [(2, 1, 3, 4), (5, 4, 2)],
        "i...j,kj->k...": [(2, 3, 2, 4), (5, 4)],
        "bi,oij,bj->bo": [(2, 3), (5, 3, 4), (2, 4)],
        "ij,jk->ik": [(2, 0), (0, 3)],
    }.items():
        case("Einsum", *(f(*shape) for shape in shapes), equation=equation)
    case("Einsum", i(1, 2, 3), Fed(i(4, 5, 6)), equation="i,i->")


def functions():
    for op in "Asinh Atan Cos Cosh HardSwish Mish Round Selu Sign Sin Sinh Tan".split():
        case(op, f(2, 5))
    for op in ["Acos", "Asin", "Atanh"]:
        case(op, np.tanh(f(7)))
    for op in ["Expm1", "Log1p"]:
        case(op, np.array([-0.9, -1e-9, 0, 1e-9, 1e-3, 2, np.inf], np.float32), opset=29)
    for op in ["IsInf", "IsNaN"]:
        case(op, np.array([np.nan, -np.inf, 0, np.inf], np.float32))
    for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]:
        case(op, i(LOWEST, -1, 12, 2**62), i(-1, 5, 10, 2**62 + 1))
    for direction in ["LEFT", "RIGHT"]:
        shifts = i(0, 1, 62, 63, 64, -1)
        case("BitShift", i(-7, 7, LOWEST)[:, None], shifts, direction=direction, opset=28)
    case("Mean", f(2, 3), f(3), f(2, 1))
    case("Celu", f(9), alpha=0.3)
    case("Shrink", f(9), bias=0.2)
    case("Swish", f(9), alpha=0.7, opset=24)
    case("Dropout", f(5), opset=7)
    case("ReduceLogSumExp", f(3, 4) * 200, i(1))


def normalizations():
    case("InstanceNormalization", f(2, 3, 4, 5), f(3), f(3))
    case("GroupNormalization", f(2, 6, 5), f(6), f(6), num_groups=2)
    case("GroupNormalization", f(2, 6, 5), f(2), f(2), num_groups=2, opset=18)
    case("RMSNormalization", f(2, 3, 4), f(3, 4), axis=1, opset=23)
    case("LpNormalization", f(3, 4), p=1, axis=0, runtime=True)
    case("LRN", f(1, 5, 2, 2), size=3, alpha=0.5, runtime=True)
    case("Hardmax", f(2, 3, 4), opset=11, runtime=True)
    statistics = [f(3, 4), f(3, 4), f(3, 4), abs(f(3, 4))]
    case("BatchNormalization", f(2, 3, 4), *statistics, spatial=0, opset=7, runtime=True)


def pools():
    for count in [0, 1]:
        padding = {"pads": [1, 0, 1, 1], "count_include_pad": count, "ceil_mode": 1}
        # As in PyTorch, what ceil_mode adds past the padding never counts. The evaluator counts it.
        padding["runtime"] = True
        case("AveragePool", f(1, 2, 6, 7), kernel_shape=[3, 2], strides=[2, 3], **padding)
    case("AveragePool", f(1, 1, 90), kernel_shape=[37], strides=[5], pads=[9, 4], runtime=True)
    case("AveragePool", f(1, 2, 5), kernel_shape=[4], auto_pad="SAME_LOWER", runtime=True)
    case("LpPool", f(1, 2, 9), kernel_shape=[2], dilations=[3], p=3, runtime=True)
    for op in ["GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"]:
        case(op, f(2, 3, 4), runtime=True)
    cube = {"kernel_shape": [2, 2, 3], "strides": [2, 1, 2], "pads": [1, 0, 1, 0, 1, 1]}
    case("MaxPool", f(2, 2, 4, 3, 5), outputs=2, runtime=True, **cube)
    case("Conv", f(2, 4, 4, 3, 5), f(6, 2, 2, 2, 3), f(6), group=2, runtime=True, **cube)
    case("ConvTranspose", f(2, 4, 2, 3, 2), f(4, 3, 2, 2, 3), f(6), group=2, runtime=True, **cube)


def resizing():
    def scales(*values):
        return np.array([1, 1, *values], np.float32)

    for mode in ["nearest", "linear"]:
        case("Upsample", f(1, 2, 3), scales=[1.0, 1.0, 2.0], mode=mode, opset=7, runtime=True)
        case("Upsample", f(1, 1, 2, 3), scales(2, 1.5), mode=mode, opset=9, runtime=True)
        case("Resize", f(1, 1, 5, 10), scales(0.6, 0.7), mode=mode, opset=10, runtime=True)
    torch = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    case("Resize", f(1, 2, 10), None, scales(0.6), runtime=True, **torch)
    case("Resize", f(1, 1, 4, 9), None, None, i(1, 1, 7, 4), mode="cubic", antialias=1)


def rearranging():
    case("DepthToSpace", f(1, 8, 2, 3), blocksize=2, mode="CRD")
    case("SpaceToDepth", f(1, 2, 4, 6), blocksize=2)
    case("Col2Im", f(2, 8, 5), i(1, 12), i(1, 4), strides=[1, 2], runtime=True)
    case("ReverseSequence", f(4, 3, 2), Fed(i(4, 1, 2)))
    case("ReverseSequence", f(2, 3), i(3, 3), batch_axis=0, time_axis=1)
    case("Trilu", f(2, 3, 4), np.int64(1), upper=0)
    case("OneHot", np.array([0.0, 2, -1, 5], np.float32), np.int64(3), f(2), axis=0)
    case("GatherND", f(2, 3, 4), Fed(i(2, -1, 0, 1).reshape(2, 1, 2)), batch_dims=1)
    case("Compress", f(3, 2), np.array([True, False, True]), axis=0)
    case("NonZero", np.maximum(f(3, 4), 0))
    case("Unique", np.round(f(9)), outputs=4, sorted=0, runtime=True)
    case("TensorScatter", f(2, 4, 3), f(2, 2, 3), Fed(i(3, 0)), mode="circular", opset=24)


def attention():
    heads = {"q_num_heads": 2, "kv_num_heads": 1}
    case("Attention", f(2, 3, 8), f(2, 3, 4), f(2, 3, 5), is_causal=1, opset=24, **heads)
    case("RotaryEmbedding", f(1, 2, 3, 4), f(1, 3, 2), f(1, 3, 2), opset=23)
    gates = [f(1, 1, 2, 3), -abs(f(1, 4, 2)), abs(f(1, 4, 1)) / 4]
    inputs = [f(1, 4, 4), f(1, 4, 2), f(1, 4, 3), *gates]
    case("LinearAttention", *inputs, outputs=2, opset=29, **heads)
    case("CausalConvWithState", f(2, 3, 2), f(3, 1, 4), f(3), f(2, 3, 3), outputs=2, opset=29)
    case("CumProd", f(2, 5), np.int64(1), exclusive=1, reverse=1, opset=26)
    case("LogCumSumExp", f(2, 5) * 50, axis=1, opset=29)


def optimised():
    for activation, parameters in {"LeakyRelu": [0.2], "Clip": [-1.0, 0.5]}.items():
        fused = {"activation": activation, "activation_params": parameters, "pads": [1, 1]}
        case("com.microsoft.FusedConv", f(1, 2, 5), f(3, 2, 3), f(3), Fed(f(1, 3, 5)), **fused)
    fused = {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4}
    case("com.microsoft.FusedGemm", f(2, 3), f(4, 3), f(4), transB=1, **fused)
    case("com.microsoft.FusedMatMul", f(2, 3, 4), f(5, 3), transA=1, transB=1, alpha=0.5)
    case(
        "com.microsoft.FusedMatMul",
        f(3, 2, 4),
        Fed(f(5, 2, 4)),
        transBatchA=1,
        transBatchB=1,
        transB=1,
    )
    for op in ["Gelu", "QuickGelu"]:
        case(f"com.microsoft.{op}", f(9))
    for op in ["BiasGelu", "FastGelu"]:
        case(f"com.microsoft.{op}", f(2, 4), f(4))
    case("com.microsoft.SkipLayerNormalization", f(1, 2, 4), Fed(f(1, 2, 4)), f(4), f(4), f(4))
    case("com.microsoft.SkipSimplifiedLayerNormalization", f(1, 2, 4), f(1, 2, 4), f(4), f(4))
    case("SimplifiedLayerNormalization", f(2, 4), f(4), epsilon=0.01, runtime=True)


if __name__ == "__main__":
    families = [elementwise, shapes, indexing, reductions, dense, windows, recurrent, running_sums]
    families += [einsum, functions, normalizations, pools, resizing, rearranging, attention]
    for family in [*families, optimised]:
        family()
    save_file(ARRAYS, FOLDER.with_suffix(".safetensors"))
