"""Writes tests/data/pfor.safetensors. It needs tensorflow and safetensors."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from safetensors.numpy import save_file
from tensorflow.python.ops.parallel_for.control_flow_ops import pfor

RANDOM = np.random.default_rng(0)
X, W = (tf.constant(RANDOM.standard_normal(s), tf.float32) for s in [(5, 2, 3), (3, 4)])


def body(i, pfor_config):
    row = tf.tanh(tf.gather(X, i))
    largest = pfor_config.reduce(lambda a, b: tf.reduce_max(a * b, 0), row, row + 1)
    return {
        "concat": pfor_config.reduce_concat(row) * row,
        "sum": row / pfor_config.reduce_sum(row * row),
        "mean": row - pfor_config.reduce_mean(row),
        "function": largest - row,
    }


arrays = {"x": X, "w": W, **pfor(body, 5)}
with tf.GradientTape(persistent=True) as tape:
    tape.watch([X, W])
    y = tf.nn.softmax(tf.tanh(X @ W))
arrays["jacobian/x"], arrays["jacobian/w"] = tape.jacobian(y, [X, W])
arrays["batch_jacobian"] = tape.batch_jacobian(y, X)
save_file(
    {name: np.ascontiguousarray(value) for name, value in arrays.items()},
    Path(__file__).parent.parent / "data" / "pfor.safetensors",
)
