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

/// A lazy sequence that is read once, by `next()` or by a range-for. Copies share their position.
/// It is not thread-safe.
template <class T>
class Generator {
 public:
  /// From a function that returns the next value, or nothing at the end.
  template <class Function>
    requires std::is_invocable_r_v<std::optional<T>, Function&>
  Generator(Function function) {
    *next_ = [held = std::make_shared<Function>(std::move(function))] { return (*held)(); };
  }

  /// From any input range. An rvalue is moved in; an lvalue must outlive the generator.
  template <class Range>
    requires(!std::same_as<std::remove_cvref_t<Range>, Generator> &&
             std::ranges::input_range<Range> &&
             std::convertible_to<std::ranges::range_reference_t<Range>, T>)
  Generator(Range&& range) : Generator(Cursor<Range>{std::forward<Range>(range)}) {}

  /// The next value, or nothing at the end.
  std::optional<T> next() {
    std::optional<T> value = next_ != nullptr && *next_ ? (*next_)() : std::nullopt;
    if (!value && next_ != nullptr) *next_ = nullptr;  // never call the source again
    return value;
  }

  /// The input iterator that a range-for uses.
  class Iterator {
   public:
    using value_type = T;                    ///< The type of the values.
    using difference_type = std::ptrdiff_t;  ///< Required of any iterator.

    /// Reads the next value of `source`, which must outlive the iterator.
    explicit Iterator(Generator& source) : source_(&source), value_(source.next()) {}

    /// The current value. The iterator must not be at the end.
    const T& operator*() const { return *value_; }  // NOLINT(bugprone-unchecked-optional-access)
    /// Reads the next value.
    Iterator& operator++() {
      value_ = source_->next();
      return *this;
    }
    /// Reads the next value.
    void operator++(int) { ++*this; }
    /// Whether the generator has ended.
    bool operator==(std::default_sentinel_t) const { return !value_; }

   private:
    Generator* source_;
    std::optional<T> value_;
  };

  /// An iterator at the first unread value, which this call reads.
  Iterator begin() { return Iterator(*this); }
  /// The sentinel for the end.
  std::default_sentinel_t end() const { return {}; }

 private:
  // Advances only when the next value is wanted, so it never reads ahead.
  template <class Range>
  struct Cursor {
    std::optional<T> operator()() {
      if (iterator) {
        ++*iterator;
      } else {
        iterator.emplace(std::ranges::begin(range));
      }
      if (*iterator == std::ranges::end(range)) return std::nullopt;
      return T(**iterator);
    }

    Range range;
    std::optional<std::ranges::iterator_t<Range>> iterator{};
  };

  using Next = std::function<std::optional<T>()>;

  std::shared_ptr<Next> next_ = std::make_shared<Next>();
};

}  // namespace nestrnn
