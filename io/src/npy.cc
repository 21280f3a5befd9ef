// An npy file is a magic string, a version, a Python dict as text, and the elements.
#include <charconv>
#include <optional>

#include "core/internal/check.h"
#include "io/src/formats.h"
#include "nestrnn/core/layout.h"

namespace nestrnn::internal {
namespace {

constexpr int64_t kMaxHeaderBytes = 1 << 20;

struct Header {
  std::optional<std::string> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : whole_(text), rest_(text) {}

  Header parse() {
    Header header;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (accept("["))
          fail(ErrorCode::unsupported, "expected an array of numbers, got one of records");
        header.descr = quoted();
      } else if (key == "fortran_order") {
        header.fortran_order = boolean();
      } else if (key == "shape") {
        header.shape = sizes();
      } else {
        reject();
      }
      accept(",");
    }
    return header;
  }

  [[noreturn]] void reject() const {
    fail(ErrorCode::bad_file, "damaged npy header: {}",
         printable(whole_.substr(0, whole_.find_last_not_of(" \n") + 1)));
  }

 private:
  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject();
  }

  std::string_view quoted() {
    const bool single = accept("'");
    if (!single) expect("\"");
    const size_t end = rest_.find(single ? '\'' : '"');
    if (end == std::string_view::npos) reject();
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  Shape sizes() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) reject();
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(size);
      accept("L");  // as Python 2 wrote long integers
      accept(",");
    }
    return shape;
  }

  std::string_view whole_;
  std::string_view rest_;
};

const StoredType& type_of(std::string_view descr) {
  const std::string_view code =
      descr.substr(std::min(descr.size(), descr.find_first_not_of("<>|=")));
  if (code.starts_with('O')) {
    fail(ErrorCode::unsupported,
         "expected an array of numbers, got pickled Python objects; pad rows of different lengths "
         "into one array, and save each array under its own name");
  }
  const StoredType* type = find_stored_type(&StoredType::numpy, code);
  if (type == nullptr) {
    fail(ErrorCode::unsupported, "expected floats, integers or bools, got the dtype '{}'",
         printable(descr));
  }
  return *type;
}

}  // namespace

Tensor read_npy(ByteSource& source, ReadBudget& budget) {
  if (source.read_text(std::ssize(kNpyMagic), "npy header") != kNpyMagic) {
    fail(ErrorCode::bad_file, "expected an npy array, got other data");
  }
  const uint64_t version = source.read_little_endian(2, "npy header") & 0xff;
  if (version < 1 || version > 3)
    fail(ErrorCode::unsupported, "expected npy version 1 to 3, got {}", version);
  const auto length =
      static_cast<int64_t>(source.read_little_endian(version == 1 ? 2 : 4, "npy header"));
  if (length > kMaxHeaderBytes) fail(ErrorCode::bad_file, "damaged npy header of {} bytes", length);
  const std::string text = source.read_text(length, "npy header");
  HeaderParser parser(text);
  const Header header = parser.parse();
  if (!header.descr || !header.fortran_order || !header.shape) parser.reject();

  Shape shape = *header.shape;
  if (*header.fortran_order) {
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = (*header.shape)[-1 - axis];
  }
  const Tensor tensor =
      read_elements(source, type_of(*header.descr), shape, header.descr->starts_with('>'), budget);
  if (source.remaining() > 0) {
    fail(ErrorCode::bad_file, "{} bytes follow the array of shape {}", source.remaining(),
         *header.shape);
  }
  return *header.fortran_order ? transpose(tensor).contiguous() : tensor;
}

std::string npy_header(const Tensor& tensor) {
  const StoredType& type = stored_type_of(tensor.dtype());
  if (type.numpy.empty()) {
    fail(ErrorCode::unsupported, "NumPy has no {}: cast it, or write safetensors", tensor.dtype());
  }
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{}, ", size);
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 type.bytes == 1 ? '|' : '<', type.numpy, sizes);
  // Spaces and a newline bring the elements to a multiple of 64 bytes.
  const size_t before_text = kNpyMagic.size() + 4;
  text.append(63 - (before_text + text.size()) % 64, ' ') += '\n';
  return std::string(kNpyMagic) + little_endian(1, 2) + little_endian(text.size(), 2) + text;
}

}  // namespace nestrnn::internal
