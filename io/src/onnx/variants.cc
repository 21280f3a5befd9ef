// Calls that pass optional inputs. Old exports list every weight as an optional input, so the
// loaded graph folds and packs the defaults. A call that overrides one gets a translation of its
// own.
#include <algorithm>

#include "io/src/elements.h"
#include "io/src/names.h"
#include "io/src/onnx/loaded_graph.h"
#include "io/src/onnx/ports.h"

namespace nestrnn::internal::onnx {

LoadedGraph::LoadedGraph(const LoadedGraph& base, const std::vector<std::string>& given)
    : description(base.description) {
  require(base.original_.has_value(),
          "{} can't be given in a call, since carried state is worked out from the defaults; use "
          "bound_inputs (--bind)",
          list_names(given));
  auto [model, target, limits] = *base.original_;  // NOLINT(bugprone-unchecked-optional-access)
  const LoadBudget budget(limits);
  for (const std::string& name : given) {
    if (!drop_default(model, name).defined())
      fail(ErrorCode::bad_file, "the input {} is declared twice", printable(name));
  }
  std::vector<ValueProto>& ports = model.graph.inputs;
  std::ranges::rotate(ports, ports.end() - std::ssize(given));
  compile(model, target, limits);
}

std::shared_ptr<const LoadedGraph> LoadedGraph::variant(
    const std::vector<std::string>& given) const {
  constexpr size_t kMaxVariants = 4;  // since each packs the weights anew
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(variants_, given, &Variant::first);
  if (found != variants_.end()) {
    variants_.splice(variants_.begin(), variants_, found);
    return found->second;
  }
  lock.unlock();  // other calls need not wait for the translation
  auto made = std::make_shared<const LoadedGraph>(*this, given);
  lock.lock();
  variants_.remove_if([&](const Variant& other) { return other.first == given; });
  variants_.emplace_front(given, made);
  if (variants_.size() > kMaxVariants) variants_.pop_back();
  return made;
}

}  // namespace nestrnn::internal::onnx
