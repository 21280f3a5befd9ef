#include <csignal>

#include <sys/resource.h>

#include "support/files.h"

namespace nestrnn::test {
namespace {

using namespace std::string_literals;

constexpr ErrorCode kBad = ErrorCode::bad_file;

std::string npy(const std::string& header, const std::string& data) {
  return "\x93NUMPY\x01\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

std::string safetensors(const std::string& header, const std::string& data) {
  return static_cast<char>(header.size()) + std::string(7, '\0') + header + data;
}

class Files : public FileTest {
 protected:
  std::function<void()> reading(const std::string& bytes) const {
    return [file = put("file", bytes)] { read_arrays(file); };
  }
  Tensor only_array(const std::string& bytes) const {
    return read_arrays(put("file", bytes)).arrays.begin()->second;
  }
};

TEST_F(Files, KeepEveryDtypeAndShape) {
  Arrays arrays{
      {"scalar", full({}, 2)}, {"a/empty", zeros({2, 0})}, {"é view", transpose(counting({2, 3}))}};
  for (const DType dtype :
       {DType::float64, DType::float16, DType::int32, DType::int64, DType::boolean}) {
    arrays[to_string(dtype)] = counting({3}, dtype);
  }
  EXPECT_TRUE(same(as_nest(read_arrays(put_arrays("a.npz", arrays)).arrays), as_nest(arrays)));
  EXPECT_TRUE(read_arrays(put_arrays("none.npz", {})).arrays.empty());

  arrays["bfloat16"] = counting({3}, DType::bfloat16);
  EXPECT_TRUE(throws([&] { put_arrays("b.npz", arrays); }, "NumPy has no bfloat16",
                     ErrorCode::unsupported));
  write_arrays(path("b"), {FileFormat::safetensors, arrays, {{"key", "value"}}});
  const ArrayFile file = read_arrays(path("b"));
  EXPECT_TRUE(same(as_nest(file.arrays), as_nest(arrays)));
  EXPECT_EQ(file.metadata.at("key"), "value");

  write_arrays(path("c"), {FileFormat::npy, {{"x", counting({2, 3})}}});
  EXPECT_TRUE(same(read_arrays(path("c")).arrays.at("arr_0"), counting({2, 3})));
}

TEST_F(Files, ReadFortranOrderBigEndianAndNarrowIntegers) {
  EXPECT_TRUE(same(only_array(npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2)}",
                                  "\0\1\0\2\1\0\xff\xff"s)),
                   Tensor::of({1, 256, 2, -1}, {2, 2})));
  EXPECT_TRUE(
      same(only_array(npy("{'shape': (2L,), 'descr': '|u1', 'fortran_order': False}", "\xff\1")),
           Tensor::of({255, 1})));
  EXPECT_TRUE(
      same(only_array(npy("{'descr': '|b1', 'fortran_order': False, 'shape': (2,)}", "\7\0"s)),
           Tensor::of({true, false})));
}

TEST_F(Files, ReadZip64) {
  // Every size and offset of this archive is in its ZIP64 form, and one member is deflated.
  EXPECT_TRUE(same(as_nest(read_arrays(data_file("zip64.npz")).arrays),
                   dict({{"a", counting({2, 3})}, {"b", arange(4)}})));
}

TEST_F(Files, ReadASafetensorsHeaderOfOddLength) {
  const std::string header = R"({"x":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}} )";
  ASSERT_EQ(header.size() % 2, 1);
  EXPECT_TRUE(same(only_array(safetensors(header, "\0\0\x80\x3f"s)), floats({1})));
}

TEST_F(Files, CheckSizesBeforeAllocating) {
  EXPECT_TRUE(
      throws(reading(safetensors(
                 R"({"x":{"dtype":"F32","shape":[1000,1000],"data_offsets":[0,4]}})", "abcd")),
             "file: x: expected 4000000 bytes for F32[1000,1000], got 4", kBad));
  // No machine has this much memory, so an attempt would give another error.
  EXPECT_TRUE(
      throws(reading(npy("{'descr': '<f4', 'fortran_order': False, 'shape': (100000000000000000,)}",
                         "abcd")),
             "truncated", kBad));
  EXPECT_TRUE(throws(
      [&] {
        read_arrays(put_arrays("a.npz", {{"x", zeros({100})}}), {.limits = {.max_bytes = 399}});
      },
      "limit of 399 bytes", ErrorCode::limit_exceeded));
}

TEST_F(Files, RefuseDamagedHeaders) {
  for (const char* header : {R"({"x":{"dtype":"F32","shape":[-1],"data_offsets":[0,4]}})",
                             R"({"x":{"dtype":"F32","shape":[1],"data_offsets":[4,8]}})",
                             R"({"x":{"dtype":7,"shape":[1],"data_offsets":[0,4]}})", R"({"x":3})",
                             R"({"x")", R"({"__metadata__":{"a":1}})"}) {
    EXPECT_TRUE(throws(reading(safetensors(header, "abcd")), "damaged header", kBad)) << header;
  }
  EXPECT_TRUE(
      throws(reading(npy("{'descr': '<f4', 'shape': (1,)}", "abcd")), "damaged npy header", kBad));
  EXPECT_TRUE(throws(reading(npy("{'descr': '|O', 'fortran_order': False, 'shape': ()}", "")),
                     "objects", ErrorCode::unsupported));
}

TEST_F(Files, RefuseEveryTruncation) {
  for (const std::string name : {"whole.npz", "whole.safetensors"}) {
    put_arrays(name, {{"a", counting({5})}, {"b", arange(2)}});
    const std::string whole = bytes_of(name);
    for (size_t size = 0; size < whole.size(); ++size)
      ASSERT_TRUE(throws(reading(whole.substr(0, size)), "file: ", kBad)) << size;
  }
}

TEST_F(Files, NoticeAFlippedBitInAnNpz) {
  put_arrays("a.npz", {{"x", full({4}, 0x61616161, DType::int32)}});
  std::string bytes = bytes_of("a.npz");
  bytes[bytes.find("aaaa")] ^= 1;
  EXPECT_TRUE(throws(reading(bytes), "x: damaged: CRC", kBad));
}

TEST_F(Files, SayWhatAWrongFileIs) {
  EXPECT_TRUE(throws(reading("version https://git-lfs.github.com/spec/v1\n"), "Git LFS", kBad));
  EXPECT_TRUE(throws(reading("\x80\x02\x8a\x0alegacy"), "pickle", ErrorCode::unsupported));
  EXPECT_TRUE(throws(reading("\x89HDF\r\n\x1a\n...."), "HDF5", kBad));
  EXPECT_TRUE(
      throws([&] { read_arrays(path("no\nsuch")); }, "no\\x0asuch: can't open it", ErrorCode::io));
  EXPECT_TRUE(throws([&] { read_arrays(path("")); }, "got a folder", ErrorCode::io));
}

TEST_F(Files, AreNotTakenForAnotherFormatByTheirFirstByte) {
  // The first byte of safetensors is part of a length, and may be that of a pickle or a web page.
  for (const size_t length : {size_t{0x80}, size_t{'<'}}) {
    std::string header = R"({"x":{"dtype":"U8","shape":[],"data_offsets":[0,1]}})";
    header.resize(length, ' ');
    EXPECT_EQ(only_array(safetensors(header, "\7")).item<int32_t>(), 7);
  }
}

TEST_F(Files, StayWholeWhenAWriteFails) {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{1000, limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  for (const std::string name : {"a.npz", "a.safetensors"}) {
    put(name, "earlier");
    setrlimit(RLIMIT_FSIZE, &small);
    const Verdict failed =
        throws([&] { put_arrays(name, {{"x", zeros({10000})}}); }, "can't write it", ErrorCode::io);
    setrlimit(RLIMIT_FSIZE, &limit);
    EXPECT_TRUE(failed);
    EXPECT_EQ(bytes_of(name), "earlier");
  }
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(file_count(), 2);
}

TEST_F(Files, KeepLinksAndModesWhenReplaced) {
  namespace fs = std::filesystem;
  fs::permissions(put("real", "earlier"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("real", path("link.npz"));
  put_arrays("link.npz", {{"x", zeros({1})}});
  EXPECT_TRUE(fs::is_symlink(path("link.npz")));
  EXPECT_TRUE(bytes_of("real").starts_with("PK"));
  EXPECT_EQ(fs::status(path("real")).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

}  // namespace
}  // namespace nestrnn::test
