#include "serve/src/stream_file.h"

#include <algorithm>
#include <set>

#include "io/internal/digest.h"
#include "nest/internal/checks.h"
#include "serve/src/model_access.h"

namespace nestrnn::internal {
namespace {

constexpr auto kVersionKey = "nestrnn.streams.version";
constexpr auto kModelKey = "nestrnn.streams.model";
constexpr auto kChecksumKey = "nestrnn.streams.checksum";
constexpr auto kVersion = "1";
constexpr auto kIds = "nestrnn.streams.ids";

const std::string& fingerprint_of(const Model& model) {
  require(!model.fingerprint().empty(),
          "a cell of your own needs a name (ModelOptions) before its streams can move, so that "
          "another model's state can be refused");
  return model.fingerprint();
}

std::string checksum_of(const Arrays& arrays) {
  Digest digest;
  for (const auto& [name, tensor] : arrays) digest.add(name).add(tensor);
  return digest.text();
}

// Two paths can give one name, where a key holds a slash.
std::vector<std::string> array_names(const Model& model) {
  std::vector<std::string> names = model.state_names();
  std::set<std::string> taken{kIds};
  for (std::string& name : names) {
    while (!taken.insert(name).second) name += '#';
  }
  return names;
}

void check_metadata(const Model& model, const ArrayFile& file) {
  const auto value_of = [&](const char* key) {
    const auto found = file.metadata.find(key);
    if (found == file.metadata.end())
      fail(ErrorCode::bad_file, "expected exported streams, got arrays with no {}", key);
    return found->second;
  };
  if (const std::string version = value_of(kVersionKey); version != kVersion) {
    fail(ErrorCode::unsupported, "expected format version {}, got {}, from a newer nestrnn",
         kVersion, printable(version));
  }
  if (value_of(kModelKey) != fingerprint_of(model)) {
    fail(ErrorCode::bad_file, "the state is another model's: expected the fingerprint {}, got {}",
         model.fingerprint(), printable(value_of(kModelKey)));
  }
  if (value_of(kChecksumKey) != checksum_of(file.arrays))
    fail(ErrorCode::bad_file, "the state is damaged: its checksum does not match");
}

}  // namespace

ArrayFile to_file(const Model& model, const StreamStates& streams) {
  const std::vector<int64_t> ids(streams.ids.begin(), streams.ids.end());
  Arrays arrays{{kIds, Tensor::of<int64_t>(ids, {std::ssize(ids)})}};
  for (size_t i = 0; const std::string& name : array_names(model))
    arrays[name] = streams.state.leaves()[i++].to(Device::cpu());
  return {FileFormat::safetensors,
          arrays,
          {{kVersionKey, kVersion},
           {kModelKey, fingerprint_of(model)},
           {kChecksumKey, checksum_of(arrays)}}};
}

StreamStates from_file(const Model& model, const ArrayFile& file) {
  check_metadata(model, file);
  const auto take = [&](const std::string& name, const TensorSpec& spec) {
    const auto found = file.arrays.find(name);
    const Tensor array = found != file.arrays.end() ? found->second : Tensor();
    if (!spec.accepts(array))
      fail(ErrorCode::bad_file, "{}: expected {}, got {}", printable(name), spec, array);
    return array;
  };
  const std::vector<int64_t> ids = take(kIds, per_row({}, DType::int64)).to_vector<int64_t>();
  const Nest<TensorSpec>& specs = model.cell().spec().state;
  Nest<Tensor> state = none_like(specs.structure());
  const std::vector<std::string> names = array_names(model);
  const std::vector<std::string>& carried = ModelAccess::loaded(model).carried_names;
  for (size_t i = 0; i < names.size(); ++i) {
    // An earlier nestrnn may have carried less of the same graph.
    if (!file.arrays.contains(names[i]) && std::ranges::count(carried, names[i]) > 0) continue;
    state.leaves()[i] =
        take(names[i], with_batch(specs.leaves()[i], std::ssize(ids))).to(model.device());
  }
  return {{ids.begin(), ids.end()},
          complete_state(model.cell(), state, std::ssize(ids), model.device())};
}

}  // namespace nestrnn::internal
