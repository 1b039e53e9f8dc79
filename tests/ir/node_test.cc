#include <gtest/gtest.h>

#include <cmath>
#include <thread>

#include "ir/analysis/view.h"
#include "ir/equal.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "support/errors.h"

namespace loopwright {
namespace {

TEST(Op, NamesFollowTheEnumeration) {
  EXPECT_EQ(op_info(Op::floormod).name, "floormod");
  EXPECT_EQ(parse_op("fma"), Op::fma);
  EXPECT_EQ(parse_op("intrinsic"), Op::intrinsic);
  EXPECT_EQ(parse_op("frobnicate"), std::nullopt);
}

TEST(Search, FindsEachBufferLoopAndBlockOfALongBody) {
  const Buffer out("out", i64, {4});
  std::vector<Buffer> buffers;
  Body body;
  for (int at = 0; at < 300; ++at) {
    const Buffer& buffer = buffers.emplace_back("B", i64, std::vector<Expr>{4});
    const Var i("i");
    // A stride names its buffer, though it is pure.
    const Expr value = at % 2 == 0 ? buffer(i) : make_access(Op::stride, buffer, {});
    body.push_back(For{i, {0, 4}, {Block{.body = {store(out, {i}, value)}}}});
  }
  const Stmt root = Block{.body = body};
  for (size_t at = 0; at < body.size(); ++at) {
    const For& loop = *body[at].as<For>();
    EXPECT_TRUE(uses(root, buffers[at]));
    EXPECT_FALSE(uses(body[(at + 1) % body.size()], buffers[at]));
    EXPECT_FALSE(uses(replace_buffer(root, buffers[at], out), buffers[at]));
    EXPECT_TRUE(path_to(root, loop.var).at(1).same_as(body[at]));
    EXPECT_TRUE(path_to(root, loop.body[0].as<Block>()->id).at(2).same_as(loop.body[0]));
  }
}

TEST(Nodes, OutliveTheirThreadAndCanBeMadeWhileItEnds) {
  struct Last {
    ~Last() { *out = *out * 2 + 1; }
    Expr* out;
  };
  const Var i("i");
  Expr made;
  std::thread([&] {
    thread_local const Last last{&made};
    for (int at = 1; at <= 1000; ++at) made = i + at % 7;
  }).join();
  EXPECT_EQ(to_string(made), "(i + 6) * 2 + 1");
}

TEST(Promotion, LiteralsTakeTheTypeOfDataIfTheyFit) {
  const Var byte("byte", u8);
  EXPECT_EQ((byte + 200).dtype(), u8);
  EXPECT_EQ((byte + 300).dtype(), i32);
  EXPECT_EQ((Var("word", u32) > -1).operand(0).dtype(), i64);
  EXPECT_EQ((Var("half", f16) * 0.5).dtype(), f16);
  EXPECT_EQ((Var("wide", f64) * (Expr(1.0) / 3)).operand(1).value().as_float(), 1.0 / 3);
}

TEST(Promotion, AnIndexMeetsDataInItsSpelledType) {
  const Var data("data", i8);
  EXPECT_EQ((data + Var("i")).dtype(), i32);
  EXPECT_EQ((data + Var("i", DType::index, i64)).dtype(), i64);
  EXPECT_EQ(((Var("i") < 3) + 1).dtype(), DType::index);
  EXPECT_EQ((Var("a", f16) + Var("b", bf16)).dtype(), f32);
}

TEST(Fold, IntegersRoundDownAndWrap) {
  EXPECT_EQ((Expr(-7) / 2).as_int(), -4);
  EXPECT_EQ((Expr(-7) % 2).as_int(), 1);
  EXPECT_EQ(truncdiv(-5, 4).as_int(), -1);
  EXPECT_EQ((Expr(7) / 0).as_int(), 0);
  EXPECT_EQ((constant(i32, INT32_MIN) / -1).as_int(), INT32_MIN);
  EXPECT_EQ((constant(i8, 100) + 100).as_int(), -56);
  EXPECT_EQ((constant(i32, 1) << 33).as_int(), 2);
  EXPECT_EQ((Expr(INT64_MAX) + 1).op(), Op::add);
}

TEST(Fold, FloatsStayIeee) {
  const Var x("x", f32);
  EXPECT_EQ((x * 0).op(), Op::mul);
  EXPECT_EQ((x + 0).op(), Op::add);
  EXPECT_EQ(min(Expr(NAN), 2.0).value().as_float(), 2);
}

TEST(Nodes, BadOperandsAreNamed) {
  const Buffer a("A", f32, {4, 4});
  EXPECT_TRUE(throws([&] { a(1); }, ErrorCode::invalid_program, {"A has rank 2", "1 index"}));
  EXPECT_TRUE(throws([&] { a(a(0, 0), 1); }, ErrorCode::invalid_program, {"must be an integer"}));
  EXPECT_TRUE(throws([&] { a(0, 0) << 1; }, ErrorCode::invalid_program, {"shl", "float32"}));
  EXPECT_TRUE(throws([] { Buffer("B", f32, {-1}); }, ErrorCode::invalid_program, {"negative"}));
}

TEST(Nodes, DepthAndSizeAreLimited) {
  const auto grow = [](bool doubling) {
    const Var i("i");
    for (Expr sum = i;;) sum = sum + (doubling ? sum : Expr(i));
  };
  EXPECT_TRUE(throws([&] { grow(false); }, ErrorCode::limit, {"nested"}));
  EXPECT_TRUE(throws([&] { grow(true); }, ErrorCode::limit, {"nodes"}));
}

constexpr const char* kScale = R"(
@T.prim_func
def scale(a: T.handle, b: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n,), "float32")
    B = T.match_buffer(b, (n,), "float32")
    T.assume(n % 4 == 0)
    for i in range(n):
        part = T.alloc_buffer((1,), "float32")
        with T.block("B"):
            v = T.axis.spatial(n, i)
            part[0] = A[v]
            B[v] = part[0] * T.float32(2)
)";

TEST(Traverse, AnUnchangedNodeIsReturnedAsItIs) {
  const Function function = parse_function(kScale);
  EXPECT_TRUE(substitute(function.root, {{Var("other"), 1}}).same_as(function.root));
  EXPECT_TRUE(rewrite(function.body(), [](const Stmt& stmt) { return Body{stmt}; })[0].same_as(
      function.body()[0]));
}

TEST(Traverse, DuplicatesDeclareTheirOwnNames) {
  const Function function = parse_function(kScale);
  const Stmt loop = function.body()[0];
  const Stmt copy = duplicate({loop})[0];
  EXPECT_TRUE(structural_equal(function.with_body({copy}), function));
  EXPECT_NO_THROW(verify(function.with_body({loop, copy})));
  EXPECT_THROW(verify(function.with_body({loop, loop})), Error);
  EXPECT_TRUE(path_to(copy, loop.as<For>()->var).empty());
  ASSERT_EQ(free_vars(copy).size(), 1);
  EXPECT_TRUE(free_vars(copy)[0].same_as(function.sizes[0]));
}

TEST(Specialize, FixesSizesAndChecksFacts) {
  const Function function = parse_function(kScale);
  const Function fixed = specialize(function, {{"n", 8}});
  EXPECT_NO_THROW(verify(fixed));
  EXPECT_TRUE(fixed.sizes.empty() && fixed.facts.empty());
  EXPECT_EQ(fixed.params[1].buffer.shape()[0].as_int(), 8);
  EXPECT_EQ(path_to(fixed.root, function.body()[0].as<For>()->var).size(), 2);
  EXPECT_TRUE(throws(
      [&] {
        return specialize(function, {{"n", 6}});
      },
      ErrorCode::invalid_argument, {"n % 4 == 0", "n = 6"}));
  EXPECT_TRUE(throws(
      [&] {
        return specialize(function, {{"m", 4}});
      },
      ErrorCode::invalid_argument, {"\"m\""}));
}

TEST(Views, ResolveToTheOwnersIndices) {
  const Buffer owner("owner", f32, {4, 6});
  const Buffer turned(BufferInfo{.name = "turned", .shape = {6, 4}, .strides = {1, 6}});
  const Buffer column("column", f32, {3});
  const Buffer flat("flat", f32, {20});
  const Views views(
      Block{.body = {View{turned, owner, {}, 0}, View{column, turned, {{5, 1}, {1, 3}}},
                     View{flat, turned, {}, 4}}});
  const auto at = [&](const Buffer& view, int index) {
    return to_string(owner.load(*views.owner_indices(view, {index})));
  };
  EXPECT_EQ(views.owner(column), owner);
  EXPECT_EQ(at(column, 2), "owner[3, 5]");
  EXPECT_EQ(at(flat, 9), "owner[2, 1]");
  EXPECT_EQ(views.storage_offset(column, {2}).as_int(), 23);
  EXPECT_EQ(views.storage_strides(column)[0].as_int(), 6);
}

TEST(Constant, KeepsTheKindOfItsNumber) {
  EXPECT_EQ(constant(f32, 0.5).value().as_float(), 0.5);
  EXPECT_TRUE(identical(true, bool_constant(true)));
}

TEST(Attribute, IsReadOnlyAsWhatItHolds) {
  EXPECT_EQ(Attribute(3).as_float(), 3.0);
  EXPECT_TRUE(throws([] { Attribute(3.5).as_int(); }, ErrorCode::invalid_argument, {"integer"}));
  EXPECT_TRUE(throws([] { Attribute(3).as_string(); }, ErrorCode::invalid_argument, {"string"}));
}

}  // namespace
}  // namespace loopwright
