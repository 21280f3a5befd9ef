#include "nests.h"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/ranges.h>

#include "device_arrays.h"
#include "errors.h"
#include "nestrnn/core/layout.h"
#include "nestrnn/nest/algorithms.h"

namespace nestrnn::python {
namespace {

bool is_sequence(nb::handle value) {
  return nb::isinstance<nb::tuple>(value) || nb::isinstance<nb::list>(value);
}

bool is_namedtuple(nb::handle value) {
  return PyTuple_CheckExact(value.ptr()) == 0 && nb::isinstance<nb::tuple>(value) &&
         nb::hasattr(value, "_fields");
}

bool has_keys(const Structure& structure) {
  return structure.kind() == NestKind::dict || structure.kind() == NestKind::namedtuple;
}

nb::object helper(const char* name) { return nb::module_::import_("nestrnn._nests").attr(name); }

// The class in _nests.py for a namedtuple of the library's, which has its fields in the same order.
// Going through its constructor would double the cost of a call.
PyTypeObject* class_of(const Structure& structure) {
  static std::map<std::string, PyObject*, std::less<>> classes;  // guarded by the GIL
  if (structure.kind() != NestKind::namedtuple) return nullptr;
  auto found = classes.find(structure.name());
  if (found == classes.end()) {
    const std::string name(structure.name());
    found = classes.emplace(name, helper(name.c_str()).release().ptr()).first;
  }
  return reinterpret_cast<PyTypeObject*>(found->second);
}

std::string type_of(nb::handle value) { return nb::inst_name(value).c_str(); }

constexpr std::array kAxisNames{"batch", "steps", "batch"};
constexpr std::span<const char* const> kAxes = kAxisNames;

std::span<const char* const> names_of(Leading leading) {
  if (leading == Leading::batch_and_steps) return kAxes.first(2);
  return kAxes.subspan(1, static_cast<size_t>(leading));
}

class Reader {
 public:
  struct Rules {
    std::string_view root;
    const Nest<TensorSpec>& specs;  // [batch, ...]
    const std::vector<std::string>& names;
    std::span<const char* const> leading_axes;  // their names
    bool takes_none;
  };

  Reader(const Rules& rules, Loans& loans) : rules_(rules), loans_(loans) {}

  Nest<Tensor> operator()(nb::handle value) {
    Nest<Tensor> nest = map_structure([](const TensorSpec&) { return Tensor(); }, rules_.specs);
    leaves_ = nest.leaves();
    read(nest.structure(), value, 0, 0);
    return nest;
  }

 private:
  void read(const Structure& structure, nb::handle value, size_t first, size_t depth) {
    if (value.is_none() && rules_.takes_none) return;
    if (structure.is_leaf()) return read_leaf(value, first);
    const auto read_child = [&](size_t i, nb::handle child) {
      read(structure.child(i), child, first + structure.first_leaf(i), depth + 1);
    };
    if (!has_keys(structure) || Py_TYPE(value.ptr()) == class_of(structure)) {
      if (!is_sequence(value)) {
        fail(ErrorCode::type_mismatch, "{}: expected a tuple of {}, got {}", name(first, depth),
             structure.size(), type_of(value));
      }
      if (nb::len(value) != structure.size()) {
        fail(ErrorCode::invalid_argument, "{}: expected {} parts, got {}", name(first, depth),
             structure.size(), nb::len(value));
      }
      for (size_t i = 0; i < structure.size(); ++i) read_child(i, nb::object(value[i]));
      return;
    }

    const nb::object items =
        nb::isinstance<nb::dict>(value) ? nb::borrow(value) : items_of(structure, value);
    if (items.is_none()) {
      // A plain tuple is refused: (h, c) for (c, h) would be silently wrong.
      if (structure.size() == 1 && !nb::isinstance<nb::tuple>(value)) return read_child(0, value);
      const bool may_have_state = depth == 0 && rules_.root == "inputs" && structure.size() > 1;
      fail(ErrorCode::type_mismatch, "{}: expected a dict or namedtuple with {}, got {}{}",
           name(first, depth), keys_of(structure), type_of(value),
           may_have_state ? "; if some of these are state, load with auto_state=True or state="
                          : "");
    }
    for (size_t i = 0; i < structure.size(); ++i) {
      PyObject* child = PyDict_GetItem(items.ptr(), to_str(structure.key(i)).ptr());
      if (child == nullptr || nb::len(items) != structure.size()) {
        fail(ErrorCode::invalid_argument, "{}: expected the keys {}, got {}", name(first, depth),
             keys_of(structure), nb::repr(nb::list(items)).c_str());
      }
      read_child(i, nb::borrow(child));
    }
  }

  // A dict for any other mapping and for a namedtuple, or else None.
  static nb::object items_of(const Structure& structure, nb::handle value) {
    // Arrays come here on each call of a model with one input, so they skip the call into Python.
    if (structure.size() == 1 && PyObject_CheckBuffer(value.ptr()) != 0) return nb::none();
    return call(helper("as_dict"), {value.ptr()});
  }

  void read_leaf(nb::handle value, size_t leaf) {
    const TensorSpec& spec = rules_.specs.leaves()[leaf];
    const std::string& name = rules_.names[leaf];
    Tensor tensor = loans_.borrow(value, spec.dtype(), name);
    Shape sizes = spec.shape().without_axis(0);
    for (size_t i = 0; i < rules_.leading_axes.size(); ++i) sizes = sizes.with_axis(0, kUnknown);
    if (!TensorSpec(sizes, spec.dtype()).accepts(tensor)) {
      std::vector<std::string> expected;
      for (const int64_t size : sizes) expected.push_back(size < 0 ? "any" : std::to_string(size));
      std::ranges::copy(rules_.leading_axes, expected.begin());
      fail(ErrorCode::invalid_argument, "{}: expected the shape [{}], got [{}]", name,
           fmt::join(expected, ", "), fmt::join(tensor.shape(), ", "));
    }
    leaves_[leaf] = rules_.leading_axes.empty() ? expand_dims(tensor, 0) : std::move(tensor);
  }

  // The name of the container at this depth whose leaves start at `first`.
  std::string name(size_t first, size_t depth) const {
    Path path = depth > 0 ? rules_.specs.structure().path_of(first) : Path();
    path.resize(depth);
    return fmt::format("{}{}", rules_.root, to_string(path));
  }

  static std::string keys_of(const Structure& structure) {
    std::vector<std::string> keys(structure.size());
    for (size_t i = 0; i < keys.size(); ++i) keys[i] = fmt::format("'{}'", structure.key(i));
    return fmt::format("[{}]", fmt::join(keys, ", "));
  }

  Rules rules_;
  Loans& loans_;
  std::span<Tensor> leaves_;
};

nb::object build(const Structure& structure, std::span<Tensor> leaves, nb::handle like,
                 bool stays_on_device) {
  if (structure.is_leaf())
    return (stays_on_device ? to_device_array : to_array)(std::move(leaves[0]));
  const auto child = [&](size_t i, nb::handle part) {
    return build(structure.child(i), leaves.subspan(structure.first_leaf(i)), part,
                 stays_on_device);
  };
  PyTypeObject* own = class_of(structure);
  if (own != nullptr && (like.is_none() || Py_TYPE(like.ptr()) == own)) {
    const auto size = static_cast<Py_ssize_t>(structure.size());
    nb::object parts = nb::steal(own->tp_alloc(own, size));
    if (!parts.is_valid()) throw nb::python_error();
    for (Py_ssize_t i = 0; i < size; ++i) {
      const nb::handle part = like.is_none() ? like : PyTuple_GET_ITEM(like.ptr(), i);
      PyTuple_SET_ITEM(parts.ptr(), i, child(i, part).release().ptr());
    }
    return parts;
  }
  if (!has_keys(structure)) {
    nb::list parts;
    for (size_t i = 0; i < structure.size(); ++i)
      parts.append(child(i, like.is_none() ? nb::none() : nb::object(like[i])));
    if (is_namedtuple(like)) return call(nb::object(like.attr("_make")), {parts.ptr()});
    if (nb::isinstance<nb::list>(like)) return parts;
    return nb::tuple(parts);
  }

  const bool is_plain = like.is_none() || PyDict_CheckExact(like.ptr());
  const nb::object given = is_plain ? nb::borrow(like) : call(helper("as_dict"), {like.ptr()});
  // A copy keeps the order of the caller's keys.
  auto items = given.is_none() ? nb::dict() : nb::steal<nb::dict>(PyDict_Copy(given.ptr()));
  if (!items.is_valid()) throw nb::python_error();
  for (size_t i = 0; i < structure.size(); ++i) {
    const nb::object key = to_str(structure.key(i));
    items[key] = child(i, given.is_none() ? nb::none() : nb::object(given[key]));
  }
  if (!is_plain) return call(helper("like"), {like.ptr(), items.ptr()});
  return items;
}

}  // namespace

Nest<Tensor> read_inputs(const Model& model, nb::handle inputs, Leading leading, Loans& loans) {
  const Nest<TensorSpec>& specs = detail::input_specs(model);
  return Reader({"inputs", specs, model.input_names(), names_of(leading), false}, loans)(inputs);
}

Nest<Tensor> read_state(const Model& model, nb::handle state, Loans& loans) {
  if (state.is_none()) return {};
  return Reader({"state", model.cell().spec().state, model.state_names(), kAxes.last(1), true},
                loans)(state);
}

Tensor read_lengths(nb::handle lengths, Loans& loans) {
  return lengths.is_none() ? Tensor() : loans.borrow(lengths, DType::int64, "lengths");
}

Nest<Tensor> to_device(Nest<Tensor> nest, const Model& model) {
  for (Tensor& leaf : nest.leaves()) {
    if (leaf.defined()) leaf = leaf.to(model.device());
  }
  return nest;
}

nb::object to_python(Nest<Tensor> nest, nb::handle like, bool stays_on_device) {
  return build(nest.structure(), nest.leaves(), like, stays_on_device);
}

}  // namespace nestrnn::python
