"""Writes data/keras3-gru-loop.onnx: a GRU in the form in which Keras 3 exports it. It needs `onnx`.

The weights are inputs, for the benchmark to bind, so the file is small and serves any size.
"""

from pathlib import Path

import onnx

GRAPH = """
<ir_version: 8, opset_import: ["": 15]>
gru (float[B, T, I] x, float[I, G] w, float[H, G] r, float[2, G] b) => (float[B, T, H] y)
<int64[1] front = {0}, int64[1] second = {1}, int32 zero = {0}, int32 one = {1},
 float real_zero = {0.0}, float real_one = {1.0}>
{
    xs = Transpose<perm = [1, 0, 2]>(x)
    xs_shape = Shape(xs)
    sizes = Cast<to = 6>(xs_shape)
    first_size = Slice(sizes, front, second, front)
    steps = Squeeze(first_size, front)
    real_steps = Cast<to = 1>(steps)
    has_steps = Less(real_zero, real_steps)
    trips = Cast<to = 7>(steps)
    batch = Gather(xs_shape, second)
    r_shape = Shape(r)
    units = Gather(r_shape, front)
    state_shape = Concat<axis = 0>(batch, units)
    h0 = Expand(real_zero, state_shape)
    last_t, last_h, last_b, last_w, last_r, ys = Loop(trips, has_steps, zero, h0, b, w, r) <
        body = step (int64 i, bool go, int32 t, float[B, H] h, float[2, G] bias,
                     float[I, G] kernel, float[H, G] recurrent)
            => (bool go_on, int32 next_t, float[B, H] next_h, float[2, G] bias,
                float[I, G] kernel, float[H, G] recurrent, float[B, H] out) {
            x_row, h_row = Split<axis = 0>(bias)
            x_bias = Squeeze(x_row, front)
            h_bias = Squeeze(h_row, front)
            xt = Gather(xs, t)
            x_product = MatMul(xt, kernel)
            x_sum = Add(x_product, x_bias)
            xz, xr, xn = Split<axis = -1>(x_sum)
            h_product = MatMul(h, recurrent)
            h_sum = Add(h_product, h_bias)
            hz, hr, hn = Split<axis = -1>(h_sum)
            z_sum = Add(xz, hz)
            z = Sigmoid(z_sum)
            r_sum = Add(xr, hr)
            reset = Sigmoid(r_sum)
            past = Mul(reset, hn)
            n_sum = Add(xn, past)
            n = Tanh(n_sum)
            rest = Sub(real_one, z)
            admitted = Mul(rest, n)
            kept = Mul(z, h)
            out = Add(kept, admitted)
            next_h = Identity(out)
            next_t = Add(t, one)
            real_t = Cast<to = 1>(next_t)
            go_on = Less(real_t, real_steps)
        }
    >
    y = Transpose<perm = [1, 0, 2]>(ys)
}
"""

if __name__ == "__main__":
    onnx.save(onnx.parser.parse_model(GRAPH), Path(__file__).parent / "data/keras3-gru-loop.onnx")
