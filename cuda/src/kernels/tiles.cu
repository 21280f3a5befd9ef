#include "cuda/src/kernels/threads.cuh"
#include "cuda/src/kernels/tiles.h"

namespace nestrnn::internal::cuda {
namespace {

__device__ uint64_t read(const std::byte* data, int64_t at, int bytes) {
  switch (bytes) {
    case 1: return reinterpret_cast<const uint8_t*>(data)[at];
    case 2: return reinterpret_cast<const uint16_t*>(data)[at];
    case 4: return reinterpret_cast<const uint32_t*>(data)[at];
    default: return reinterpret_cast<const uint64_t*>(data)[at];
  }
}

__device__ void write(std::byte* data, int64_t at, int bytes, uint64_t bits) {
  switch (bytes) {
    case 1: reinterpret_cast<uint8_t*>(data)[at] = static_cast<uint8_t>(bits); break;
    case 2: reinterpret_cast<uint16_t*>(data)[at] = static_cast<uint16_t>(bits); break;
    case 4: reinterpret_cast<uint32_t*>(data)[at] = static_cast<uint32_t>(bits); break;
    default: reinterpret_cast<uint64_t*>(data)[at] = bits;
  }
}

// The part of one port that this block moves.
struct Square {
  __device__ explicit Square(const PortArgs& args) : lanes(args.lanes) {
    int index = 0;  // of the last port that starts at or before this block
    for (int end = args.port_count; end - index > 1;) {
      const int middle = (index + end) / 2;
      (args.ports[middle].first_block <= blockIdx.x ? index : end) = middle;
    }
    port = args.ports[index];
    memory = args.memory[index];
    const int64_t block = blockIdx.x - port.first_block;
    const int64_t across = (lanes + kSquare - 1) / kSquare;
    first_element = block / across * kSquare;
    first_lane = block % across * kSquare;
  }

  // Calls `visit(element, lane, its cell in shared memory)`. Neighbouring threads take neighbouring
  // lanes if `by_lanes`, and otherwise neighbouring elements.
  template <class Visit>
  __device__ void for_each(bool by_lanes, const Visit& visit) const {
    for (unsigned y = threadIdx.y; y < kSquare; y += blockDim.y) {
      const unsigned element = by_lanes ? y : threadIdx.x;
      const unsigned lane = by_lanes ? threadIdx.x : y;
      if (first_element + element < port.size && first_lane + lane < lanes) {
        visit(first_element + element, first_lane + lane,
              shared<uint64_t>()[element * (kSquare + 1) + lane]);
      }
    }
  }

  __device__ std::byte* row(int64_t time, int64_t index) const {
    return memory.data + time * memory.step_bytes + index * memory.row_bytes;
  }

  TilePort port;
  PortMemory memory;
  int64_t lanes, first_element, first_lane;
};

// A stream that has ended repeats its last step, so that its lane holds a valid input.
__device__ int64_t time_of(const CallHeader& call, int64_t length) {
  if (length == 0) return 0;
  const int64_t step = call.step < length ? call.step : length - 1;
  return call.reverse != 0 ? length - 1 - step : step;
}

__global__ void load_ports(const __grid_constant__ PortArgs args) {
  const Square square(args);
  const TilePort& port = square.port;
  const CallHeader call = *args.call;
  const bool is_state = port.partner != nullptr;
  const bool is_carried = is_state && call.step > 0;
  if (!is_carried) {
    square.for_each(false, [&](int64_t element, int64_t lane, uint64_t& bits) {
      // Spare lanes repeat the last stream.
      const StreamSteps& stream = args.streams[lane < call.streams ? lane : call.streams - 1];
      const std::byte* row = is_state ? square.row(0, stream.source)
                                      : square.row(time_of(call, stream.length), stream.input_row);
      bits = read(row, element, port.element_bytes);
    });
  }
  __syncthreads();
  square.for_each(true, [&](int64_t element, int64_t lane, const uint64_t& bits) {
    const int64_t at = element * args.lanes + lane;
    write(port.tile, at, port.element_bytes,
          is_carried ? read(port.partner, at, port.element_bytes) : bits);
  });
}

__global__ void store_ports(const __grid_constant__ PortArgs args) {
  const Square square(args);
  const TilePort& port = square.port;
  const CallHeader call = *args.call;
  const bool is_state = port.partner != nullptr;
  square.for_each(true, [&](int64_t element, int64_t lane, uint64_t& bits) {
    if (lane >= call.streams) return;
    const bool keeps_state = is_state && args.streams[lane].length == 0;
    bits = read(keeps_state ? port.partner : port.tile, element * args.lanes + lane,
                port.element_bytes);
  });
  __syncthreads();  // the square is whole
  square.for_each(false, [&](int64_t element, int64_t lane, const uint64_t& bits) {
    if (lane >= call.streams) return;
    const StreamSteps& stream = args.streams[lane];
    if (is_state) {
      const int64_t last_step = stream.length > 0 ? stream.length - 1 : 0;
      if (call.step == last_step)
        write(square.row(0, stream.destination), element, port.element_bytes, bits);
      return;
    }
    const bool is_live = call.step < stream.length;
    write(square.row(is_live ? time_of(call, stream.length) : call.step, stream.row), element,
          port.element_bytes, is_live ? bits : 0);
  });
}

__global__ void next_step(const __grid_constant__ NextStepArgs args) { ++args.call->step; }

__global__ void assemble_tile(const __grid_constant__ AssembleArgs args) {
  for_each_index(args.size * args.lanes, [&](int64_t i) {
    const int64_t element = i / args.lanes;
    const int32_t input = args.sources[2 * element] - args.first_input;
    if (input < 0 || input >= args.input_count) return;
    const int64_t index = args.sources[2 * element + 1];
    const int64_t at = args.has_lanes[input] ? i + (index - element) * args.lanes : index;
    write(args.out, i, args.element_bytes, read(args.inputs[input], at, args.element_bytes));
  });
}

}  // namespace

Kernel<PortArgs> load_kernel() { return load_ports; }
Kernel<PortArgs> store_kernel() { return store_ports; }
Kernel<NextStepArgs> next_step_kernel() { return next_step; }
Kernel<AssembleArgs> assemble_kernel() { return assemble_tile; }

}  // namespace nestrnn::internal::cuda
