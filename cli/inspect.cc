#include "commands.h"
#include "nestrnn/core/error.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/nest/print.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

void print_model(const Model& model) {
  const CellSpec& spec = model.cell().spec();
  auto name = model.state_names().begin();
  const auto label = [&](const TensorSpec& leaf) { return to_string(leaf) + "  " + *name++; };
  fmt::print("model: {}\n", model.description());
  if (spec.input) fmt::print("input, each step: {}\n", to_string(*spec.input));
  fmt::print("output, each step: {}\n", to_string(spec.output));
  fmt::print("state: {}", to_tree(map_structure(label, spec.state)));
}

}  // namespace

void inspect_command(const std::string& path, const LoadOptions& options) {
  const ArrayFile file = read_arrays(path, {.prefix = options.prefix});
  int64_t values = 0;
  for (const auto& array : file.arrays) values += array.second.size();
  fmt::print("{}: {} tensor{}, {} values\n", escaped(path), file.arrays.size(),
             file.arrays.size() == 1 ? "" : "s", values);
  print_arrays(file.arrays);
  for (const auto& [key, value] : file.metadata) {
    fmt::print("metadata: {} = {}\n", escaped(key), escaped(value));
  }
  try {
    print_model(Model::load(path, options));
  } catch (const Error& error) {
    // A file of inputs or results is worth inspecting too.
    fmt::print("no model: {}\n", escaped(error.what()));
  }
  fmt::print("instruction set: {}\n", instruction_set());
}

}  // namespace nestrnn::cli
