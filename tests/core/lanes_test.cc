#include "core/internal/lanes.h"

#include <algorithm>

#include "core/internal/tensor_access.h"
#include "support/dice.h"

namespace nestrnn::test {
namespace {

using internal::raw;
using Bytes = std::vector<std::byte>;

Bytes random_bytes(int64_t count, Dice& dice) {
  Bytes bytes(count);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(dice.between(0, 255));
  return bytes;
}

void check_interleaving(int64_t lanes, int64_t count, int64_t bytes) {
  SCOPED_TRACE(::testing::Message() << lanes << " lanes of " << count << " by " << bytes);
  Dice dice(count);
  std::vector<Bytes> rows(lanes);
  std::vector<const std::byte*> sources;
  Bytes want(lanes * count * bytes);
  for (int64_t lane = 0; lane < lanes; ++lane) {
    rows[lane] = random_bytes(count * bytes, dice);
    sources.push_back(rows[lane].data());
    for (int64_t i = 0; i < count; ++i)
      std::copy_n(sources[lane] + i * bytes, bytes, want.data() + (i * lanes + lane) * bytes);
  }
  Bytes tile(want.size());
  internal::interleave(sources, count, bytes, tile.data());
  ASSERT_EQ(tile, want);

  for (const int64_t kept : {lanes, lanes / 2 + 1, int64_t{1}}) {
    std::vector<Bytes> back(kept, Bytes(count * bytes));
    std::vector<std::byte*> targets(kept);
    for (int64_t lane = 0; lane < kept; ++lane) targets[lane] = back[lane].data();
    internal::deinterleave(tile.data(), lanes, count, bytes, targets);
    ASSERT_TRUE(std::equal(back.begin(), back.end(), rows.begin()));
  }
}

TEST(Lanes, InterleaveAndBack) {
  for_each_instruction_set([] {
    for (const int64_t lanes : {1, 2, 3, 4, 8, 16}) {
      for (const int64_t count : {0, 1, 3, 4, 7, 8, 15, 16, 17, 33, 46}) {
        for (const int64_t bytes : {1, 2, 4, 8}) check_interleaving(lanes, count, bytes);
      }
    }
  });
}

TEST(Lanes, CopyRunsTouchesOnlyTheRuns) {
  for_each_instruction_set([] {
    Dice dice(1);
    for (const int64_t bytes : {1, 2, 4, 8, 12, 16, 32, 64, 128}) {
      const Bytes from = random_bytes(1200 * bytes, dice);
      std::vector<internal::CopyRun> runs;
      int32_t end = 0;
      for (const int32_t stride : {1, 0, 2, -1}) {
        for (const int32_t count : {0, 1, 2, 3, 5, 8, 17, 33, 290}) {
          runs.push_back({300 + count, stride, end + 1, count});
          end += count + 1;
        }
      }
      Bytes got(end * bytes);
      Bytes want = got;
      for (const auto& run : runs) {
        for (int64_t i = 0; i < run.count; ++i)
          std::copy_n(&from[(run.from + i * run.stride) * bytes], bytes,
                      &want[(run.to + i) * bytes]);
      }
      internal::copy_runs(runs, bytes, from.data(), got.data());
      ASSERT_EQ(got, want) << bytes;
    }
  });
}

TEST(Lanes, MatmulGivesEachLaneTheBitsOfMatmul) {
  for_each_instruction_set([] {
    Random random(1);
    const int64_t shapes[][3] = {{16, 5, 16}, {7, 16, 5}, {1, 9, 6}, {3, 1, 3}, {5, 4, 1}};
    for (const int64_t lanes : {1, 2, 4, 8, 16}) {
      for (const auto& shape : shapes) {
        const int64_t rows = shape[0];
        const int64_t depth = shape[1];
        const int64_t columns = shape[2];
        // The kernel may read past `a`.
        const Tensor a =
            slice(random.normal({rows + internal::kSlackFloats, depth, lanes}), 0, 0, rows);
        const Tensor b = random.normal({depth, columns, lanes});
        const Tensor want = matmul(transpose(a, {2, 0, 1}), transpose(b, {2, 0, 1}));
        const auto product_with = [&](const Tensor& right, int64_t depth_stride,
                                      int64_t column_stride) {
          const Tensor got = zeros({rows, columns, lanes});
          internal::lane_matmul(
              {rows, depth, columns, lanes, depth, 1, depth_stride, column_stride}, raw<float>(a),
              raw<float>(right), raw<float>(got));
          return transpose(got, {2, 0, 1});
        };
        ASSERT_TRUE(same(product_with(b, columns, 1), want));
        ASSERT_TRUE(same(product_with(transpose(b, {1, 0, 2}).clone(), 1, depth), want));
      }
    }
  });
}

}  // namespace
}  // namespace nestrnn::test
