#include <memory>
#include <thread>

#include "support/common.h"

namespace nestrnn::test {
namespace {

Nest<int> point(int x, int y) { return namedtuple<int>("Point", {{"y", y}, {"x", x}}); }

std::vector<int> leaves_of(const Nest<int>& nest) {
  return {nest.leaves().begin(), nest.leaves().end()};
}

TEST(Nest, FlattensDictsByKeyAndPacksThemBack) {
  const Nest<int> nest = dict<int>({{"b", dict<int>({{"d", 4}, {"c", 3}})}, {"a", 1}});
  EXPECT_EQ(leaves_of(nest), (std::vector{1, 3, 4}));
  EXPECT_EQ(pack_sequence_as(nest, flatten(nest)), nest);
  EXPECT_EQ(to_string(pack_sequence_as(nest, std::vector{7, 8, 9})), "{a: 7, b: {c: 8, d: 9}}");
  EXPECT_TRUE(throws([&] { pack_sequence_as(nest, std::vector{1}); }, "expected 3 leaves"));
}

TEST(Nest, OrdersKeysByTheirBytes) {
  EXPECT_EQ(leaves_of(dict<int>({{"é", 4}, {"9", 2}, {"z", 3}, {"10", 1}})),
            (std::vector{1, 2, 3, 4}));
  EXPECT_TRUE(throws([] { dict<int>({{"a", 1}, {"a", 2}}); }, "'a' is given twice"));
  EXPECT_TRUE(throws([] { namedtuple<int>("N", {{"b", 1}, {"a", 2}, {"b", 2}}); }, "twice"));
}

TEST(Nest, GivesItsPartsByIndexKeyAndPath) {
  const Nest<int> nest = tuple(1, list<int>(), dict<int>({{"p", point(2, 3)}}));
  EXPECT_EQ(nest.size(), 3);
  EXPECT_EQ(nest[0].leaf(), 1);
  EXPECT_EQ(nest[2]["p"], point(2, 3));
  EXPECT_EQ(nest.at({2, "p", "x"}).leaf(), 2);
  EXPECT_TRUE(throws([&] { nest[3]; }, "a tuple of 3 has no child 3"));
  EXPECT_TRUE(throws([&] { nest.at({2, "q"}); }, "nest[2].q: a dict {p} has no key 'q'"));
  EXPECT_TRUE(throws([&] { nest.leaf(); }, "expected a leaf, got a tuple of 3"));

  const std::vector<std::pair<Path, int>> paths{{{0}, 1}, {{2, "p", "y"}, 3}, {{2, "p", "x"}, 2}};
  EXPECT_EQ(flatten_with_paths(nest), paths);
}

TEST(Nest, MapsOverSeveralNests) {
  const Nest<int> a = tuple(1, point(2, 3));
  EXPECT_EQ(map_structure(std::plus<>(), a, a), tuple(2, point(4, 6)));
  EXPECT_EQ(map_structure([](int x) { return x > 2; }, a),
            tuple(false, namedtuple<bool>("Point", {{"y", true}, {"x", false}})));

  const Nest<int> lists = list(10, list(20, 30));
  EXPECT_EQ(map_structure({.check_types = false}, std::plus<>(), a, lists),
            tuple(11, point(32, 23)));
  EXPECT_TRUE(throws([&] { map_structure(std::plus<>(), a, lists); },
                     "expected a tuple of 2, got a list of 2", ErrorCode::type_mismatch));
}

TEST(Nest, SaysWhereAndHowStructuresDiffer) {
  const auto compare = [](const Nest<int>& a, const Nest<int>& b) {
    return [=] { assert_same_structure(tuple(0, a), tuple(0, b)); };
  };
  EXPECT_TRUE(throws(compare(point(1, 2), tuple(1, 2)),
                     "nest[1]: expected a namedtuple Point(y, x), got a tuple of 2",
                     ErrorCode::type_mismatch));
  EXPECT_TRUE(throws(compare(tuple(1), 1), "nest[1]: expected a tuple of 1, got a leaf"));
  EXPECT_TRUE(throws(compare(tuple(1), tuple(1, 2)), "got a tuple of 2"));
  EXPECT_TRUE(throws(compare(dict<int>({{"a", 1}}), dict<int>({{"b", 1}})),
                     "expected a dict {a}, got a dict {b}"));
}

TEST(Nest, EqualsOneFromAnotherThread) {
  Nest<int> other;
  std::thread([&] { other = tuple(1, point(2, 3)); }).join();
  EXPECT_EQ(other, tuple(1, point(2, 3)));
  EXPECT_NE(other, list(1, point(2, 3)));
}

TEST(Nest, MovesLeavesThatItIsGiven) {
  std::vector<std::shared_ptr<int>> leaves(20, std::make_shared<int>());
  const Structure structure = list_of(std::vector<Nest<int>>(20)).structure();
  EXPECT_EQ(pack_sequence_as(structure, leaves)[0].leaf().use_count(), 42);
  EXPECT_EQ(pack_sequence_as(structure, std::move(leaves))[0].leaf().use_count(), 22);
}

template <class T>
concept LendsLeaves = requires(T&& nest) { std::forward<T>(nest).leaves(); };
template <class T>
concept LendsData = requires(T&& tensor) { std::forward<T>(tensor).template data<float>(); };

static_assert(LendsLeaves<Tensors&> && !LendsLeaves<Tensors> && !LendsLeaves<const Tensors>);
static_assert(LendsData<Tensor&> && !LendsData<Tensor>);

TEST(Nest, IsRefusedPastTheDepthLimit) {
  Nest<int> nest = 1;
  for (int depth = 0; depth < kMaxNestDepth; ++depth) nest = tuple(nest);
  EXPECT_TRUE(throws([&] { tuple(nest); }, "at most 256", ErrorCode::limit_exceeded));
}

TEST(Nest, Prints) {
  const Nest<int> nest = tuple(tuple(1), dict<int>({{"p", point(2, 3)}}), list<int>());
  EXPECT_EQ(to_string(nest), "((1,), {p: Point(y=3, x=2)}, [])");
  EXPECT_EQ(to_string(nest[1].structure()), "{p: Point(y=*, x=*)}");
  EXPECT_EQ(to_tree(tuple(point(2, 3), 4)),
            "tuple\n├─ 0: Point\n│  ├─ y: 3\n│  └─ x: 2\n└─ 1: 4\n");
}

TEST(NestOfTensors, ErrorsNameThePath) {
  const Tensors state = dict({{"h", zeros({3, 2})}, {"step", full({}, 1)}});
  EXPECT_TRUE(throws([&] { gather_states(state, arange(2)); },
                     "states.step: expected a tensor with rows, got float32[]"));
  EXPECT_TRUE(
      throws([] { batched_where(Tensor::of({true}), tuple(zeros({1, 2})), tuple(zeros({1, 3}))); },
             "y[0]: expected float32[1,2], got float32[1,3]"));
}

}  // namespace
}  // namespace nestrnn::test
