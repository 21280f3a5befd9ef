// A struct of your own as a namedtuple:
//
//   struct Memory {
//     Tensor slots, age;
//     NESTRNN_FIELDS(Memory, slots, age)
//   };
//   Nest<Tensor> nest = to_nest(memory);
//   Memory again = from_nest<Memory>(nest);
//
// A field is a leaf, a nest, or another such struct.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <tuple>
#include <utility>

#include "nestrnn/nest/literals.h"
#include "nestrnn/nest/shallow.h"

/// Inside a struct, lists its name and fields for `to_nest` and `from_nest`.
#define NESTRNN_FIELDS(Type, ...)                                                  \
  static constexpr std::string_view nestrnn_name() { return #Type; }               \
  static constexpr std::string_view nestrnn_field_names() { return #__VA_ARGS__; } \
  auto nestrnn_fields() { return std::tie(__VA_ARGS__); }                          \
  auto nestrnn_fields() const { return std::tie(__VA_ARGS__); }

namespace nestrnn {

/// A struct that uses NESTRNN_FIELDS.
template <class S>
concept HasFields = requires(const S& value) { value.nestrnn_fields(); };

namespace detail {

/// A namedtuple of `S`'s name and fields, with a nest for each.
template <HasFields S, class T, class... Children>
Nest<T> namedtuple_for(const Children&... children) {
  std::string_view rest = S::nestrnn_field_names();
  const auto next_name = [&] {
    rest.remove_prefix(rest.find_first_not_of(", "));
    const size_t end = std::min(rest.size(), rest.find_first_of(", "));
    return std::exchange(rest, rest.substr(end)).substr(0, end);
  };
  return namedtuple<T>(S::nestrnn_name(), {{next_name(), children}...});
}

}  // namespace detail

/// The struct as a namedtuple of its fields. Name the leaf type unless it is Tensor.
template <class T = Tensor, HasFields S>
Nest<T> to_nest(const S& value) {
  const auto as_nest = []<class Field>(const Field& field) {
    if constexpr (HasFields<Field>) {
      return to_nest<T>(field);
    } else {
      return Nest<T>(field);
    }
  };
  return std::apply(
      [&](const auto&... fields) { return detail::namedtuple_for<S, T>(as_nest(fields)...); },
      value.nestrnn_fields());
}

/// The inverse of `to_nest`. Throws unless `nest` is the namedtuple that `to_nest` makes of an `S`.
template <HasFields S, class T>
S from_nest(const Nest<T>& nest) {
  S value{};
  size_t index = 0;
  const auto take = [&]<class Field>(Field& field) {
    if constexpr (HasFields<Field>) {
      field = from_nest<Field>(nest[index++]);
    } else if constexpr (detail::kIsNest<Field>) {
      field = nest[index++];
    } else {
      field = nest[index++].leaf();
    }
  };
  const auto take_all = [&](auto&... fields) {
    const Nest<bool> outline =
        detail::namedtuple_for<S, bool>((static_cast<void>(fields), Nest<bool>())...);
    if (outline.structure() != nest.structure()) assert_shallow_structure(outline, nest);
    (take(fields), ...);
  };
  std::apply(take_all, value.nestrnn_fields());
  return value;
}

}  // namespace nestrnn
