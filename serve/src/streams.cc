#include "nestrnn/serve/streams.h"

#include <fmt/ranges.h>

#include "core/internal/check.h"
#include "core/internal/log.h"
#include "serve/src/stream_file.h"
#include "serve/src/stream_table.h"

namespace nestrnn {

using namespace internal;

Streams::Streams(const Model& model, const StreamsOptions& options)
    : table_(
          with_context("Streams", [&] { return std::make_shared<StreamTable>(model, options); })) {
  if (!model.uncarried().empty())
    log_message(LogLevel::warning, "{}", fmt::format("{}", fmt::join(model.uncarried(), ". ")));
}

const Model& Streams::model() const { return StreamTable::of(*this).model(); }

// Changing the table needs a handle that is not const, although the handle itself stays the same.
// NOLINTBEGIN(readability-make-member-function-const)

void Streams::open(StreamId id) {
  StreamTable::of(*this).with_stream(
      id, [&](StreamIndex& index, Clock::time_point now) { index.add(id, now); });
}

void Streams::close(StreamId id) {
  StreamTable::of(*this).with_stream(
      id, [&](StreamIndex& index, Clock::time_point) { index.remove(index.at(id)->id); });
}

void Streams::reset(StreamId id) {
  StreamTable::of(*this).with_stream(id, [&](StreamIndex& index, Clock::time_point now) {
    const auto entry = index.at(id);
    entry->is_initial = true;
    index.set_has_nan(entry, false);
    index.touch(entry, now);
  });
}

void Streams::fork(StreamId original, StreamId copy) {
  StreamTable::of(*this).fork(original, copy);
}

std::vector<StreamId> Streams::expire(std::chrono::milliseconds idle) {
  return StreamTable::of(*this).expire(idle);
}

Nest<Tensor> Streams::step(std::span<const StreamId> ids, const Nest<Tensor>& inputs,
                           const Tensor& lengths) {
  Nest<Tensor> outputs;
  step_into(outputs, ids, inputs, lengths);
  return outputs;
}

void Streams::step_into(Nest<Tensor>& outputs, std::span<const StreamId> ids,
                        const Nest<Tensor>& inputs, const Tensor& lengths) {
  StreamTable::of(*this).prepare_plan(inputs);
  StreamTable::of(*this).step({ids, inputs, lengths}, outputs);
}

Nest<Tensor> Streams::finish(std::span<const StreamId> ids, const Nest<Tensor>& inputs,
                             const Tensor& lengths) {
  Nest<Tensor> outputs;
  StreamTable::of(*this).finish(ids, inputs, lengths, outputs);
  return outputs;
}

ArrayFile Streams::export_and_close(std::span<const StreamId> ids) {
  ArrayFile file;
  StreamTable::of(*this).take(
      ids, [&](const StreamStates& streams) { file = to_file(model(), streams); });
  return file;
}

std::vector<StreamId> Streams::import_state(const ArrayFile& state) {
  return with_context("import_state", [&] {
    StreamStates streams = from_file(model(), state);
    StreamTable::of(*this).add(streams);
    return std::move(streams.ids);
  });
}

// NOLINTEND(readability-make-member-function-const)

bool Streams::contains(StreamId id) const {
  return StreamTable::of(*this).with_index(
      [&](const StreamIndex& index, Clock::time_point) { return index.contains(id); });
}

int64_t Streams::size() const {
  return StreamTable::of(*this).with_index(
      [](const StreamIndex& index, Clock::time_point) { return index.size(); });
}

int64_t Streams::count_nan() const { return StreamTable::of(*this).count_nan(); }

std::vector<StreamId> Streams::ids() const {
  return StreamTable::of(*this).with_index(
      [](const StreamIndex& index, Clock::time_point) { return index.ids(); });
}

ArrayFile Streams::export_state(std::span<const StreamId> ids) const {
  return to_file(model(), StreamTable::of(*this).read(ids));
}

ArrayFile Streams::export_state() const {
  return to_file(model(), StreamTable::of(*this).read(std::nullopt));
}

}  // namespace nestrnn
