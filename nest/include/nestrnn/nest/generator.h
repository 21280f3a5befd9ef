#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
#include <type_traits>
#include <utility>

namespace nestrnn {

/// Values that are made as they are asked for, and read once: by `next()`, or by a range-for.
/// Copies share their place. One thread at a time.
template <class T>
class Generator {
 public:
  /// From a function that returns the next value, or nothing at the end.
  template <class Function>
    requires std::is_invocable_r_v<std::optional<T>, Function&>
  Generator(Function function) {
    *next_ = [held = std::make_shared<Function>(std::move(function))] { return (*held)(); };
  }

  /// From any input range. It takes over an rvalue; an lvalue must outlive it.
  template <class Range>
    requires(!std::same_as<std::remove_cvref_t<Range>, Generator> &&
             std::ranges::input_range<Range> &&
             std::convertible_to<std::ranges::range_reference_t<Range>, T>)
  Generator(Range&& range) : Generator(Cursor<Range>{std::forward<Range>(range)}) {}

  std::optional<T> next() {
    std::optional<T> value = next_ != nullptr && *next_ ? (*next_)() : std::nullopt;
    if (!value && next_ != nullptr) *next_ = nullptr;  // so that its source is never asked again
    return value;
  }

  class Iterator {
   public:
    using value_type = T;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Generator& source) : source_(&source), value_(source.next()) {}

    const T& operator*() const { return *value_; }  // NOLINT(bugprone-unchecked-optional-access)
    Iterator& operator++() {
      value_ = source_->next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const { return !value_; }

   private:
    Generator* source_;
    std::optional<T> value_;
  };

  Iterator begin() { return Iterator(*this); }
  std::default_sentinel_t end() const { return {}; }

 private:
  // It steps only when the next value is wanted, so it never reads ahead.
  template <class Range>
  struct Cursor {
    std::optional<T> operator()() {
      if (place) {
        ++*place;
      } else {
        place.emplace(std::ranges::begin(range));
      }
      if (*place == std::ranges::end(range)) return std::nullopt;
      return T(**place);
    }

    Range range;
    std::optional<std::ranges::iterator_t<Range>> place{};
  };

  using Next = std::function<std::optional<T>()>;

  std::shared_ptr<Next> next_ = std::make_shared<Next>();
};

}  // namespace nestrnn
