#include "ir/verify.h"

#include "ir/equal.h"
#include "ir/operators.h"
#include "ir/traverse.h"
#include "support/errors.h"

namespace loopwright {
namespace {

class Trees : public testing::Test {
 protected:
  Function with(Body body, std::vector<Buffer> results = {}) const {
    return Function{.name = "f", .params = {a}, .sizes = {n}, .results = std::move(results)}
        .with_body(std::move(body));
  }
  static testing::AssertionResult invalid(const Function& function, std::string_view cause,
                                          Stage stage = Stage::any) {
    return throws([&] { verify(function, stage); }, ErrorCode::invalid_program, {cause});
  }
  Stmt loop(Body body) const { return For{i, {0, n}, std::move(body)}; }

  const Var n{"n"};
  const Var i{"i"};
  const Buffer a{"A", f32, {n}};
  const Buffer t{"T", f32, {4}};
  const Buffer v{"V", f32, {2, 2}};
  const Stmt heap = Alloc{t, Storage::host};
  const Stmt release = Free{t};
  const Stmt view = View{v, t, {}, 0};
};
using Verify = Trees;
using Equal = Trees;

TEST_F(Verify, TheRegionsOfTheRoot) {
  const auto writing = [&](const Buffer& buffer, const Expr& extent) {
    Function function = with({});
    function.root = Block{.name = "root",
                          .body = {Alloc{t}, loop({})},
                          .writes = std::vector<Region>{{buffer, {{0, extent}}}}};
    return function;
  };
  EXPECT_NO_THROW(verify(writing(a, n)));
  EXPECT_TRUE(invalid(writing(t, 4), "T is used"));
  EXPECT_TRUE(invalid(writing(a, i), "i is used"));
}

TEST_F(Verify, Scopes) {
  const Stmt write(Store{a, {i}, 1.0}, Location::in("f.py", 7));
  EXPECT_NO_THROW(verify(with({loop({write})})));
  EXPECT_TRUE(invalid(with({write}), "i is used, but is not declared there\n  --> f.py:7"));
  EXPECT_TRUE(invalid(with({loop({}), write}), "i is used outside its scope"));
  EXPECT_TRUE(invalid(with({loop({}), loop({})}), "i is declared twice"));
  EXPECT_TRUE(invalid(with({loop({Alloc{t}}), store(t, {0}, 1)}), "T is used outside its scope"));
  const Stmt block = Block{.name = "B"};
  EXPECT_TRUE(invalid(with({block, block}), "block \"B\" occurs twice"));
  EXPECT_TRUE(invalid(with({loop({Alloc{Buffer("U", f32, {i})}})}), "U use i"));
}

TEST_F(Verify, Signatures) {
  Function function = with({});
  function.facts = {a(0) > 0};
  EXPECT_TRUE(invalid(function, "is not a condition on sizes"));
  function = with({});
  function.params = {Buffer("A", f32, {n / 2})};
  EXPECT_TRUE(invalid(function, "cannot take size n"));
  function.params.emplace_back(n);
  EXPECT_NO_THROW(verify(function));
  function.params.emplace_back(Buffer("A", f32, {}));
  EXPECT_TRUE(invalid(function, "are named A"));
}

TEST_F(Verify, ViewsCopiesAndResults) {
  EXPECT_NO_THROW(verify(with({Alloc{t}, view}, {v})));
  EXPECT_TRUE(invalid(with({Alloc{t}, View{v, t, {}, 1}}), "reaches byte 20 of T"));
  EXPECT_TRUE(invalid(with({View{t, a, {{0, 3}}}}), "not that of its window"));
  const Buffer u("U", f32, {5});
  EXPECT_TRUE(invalid(with({Alloc{t}, Alloc{u}, Copy{u, t}}), "another shape"));
  EXPECT_TRUE(invalid(with({loop({Alloc{t}})}, {t}), "result T"));
  EXPECT_TRUE(invalid(with({}, {a}), "result A"));
}

TEST_F(Verify, Lifetimes) {
  EXPECT_NO_THROW(verify(with({loop({heap, release})})));
  EXPECT_NO_THROW(verify(with({heap, view}, {v})));
  EXPECT_NO_THROW(verify(with({heap, If{n > 1, {release}, {store(t, {0}, 1), release}}})));
  EXPECT_TRUE(invalid(with({heap}), "T leaks"));
  EXPECT_TRUE(invalid(with({heap, If{n > 1, {release}}}), "only one arm"));
  EXPECT_TRUE(invalid(with({heap, If{n > 1, {}, {release}}}), "only one arm"));
  EXPECT_TRUE(invalid(with({heap, release, release}), "freed twice"));
  EXPECT_TRUE(invalid(with({heap, loop({release})}), "may be freed twice"));
  EXPECT_TRUE(invalid(with({heap, view, release, store(a, {0}, v(0, 0))}), "through its view V"));
  EXPECT_TRUE(invalid(with({heap, view, release}, {v}), "used after it is freed"));
  EXPECT_TRUE(invalid(with({Free{a}}), "no heap allocation"));
}

TEST_F(Verify, Stages) {
  EXPECT_TRUE(invalid(with({heap, release}), "heap", Stage::scheduled));
  EXPECT_TRUE(invalid(with({Launch{"k"}}), "launch", Stage::scheduled));
  EXPECT_TRUE(invalid(with({Launch{"k", {}, {Launch{"inner"}}}}), "inside another"));
  EXPECT_TRUE(invalid(with({Block{.name = "B"}}), "block \"B\"", Stage::lowered));
  EXPECT_TRUE(invalid(with({For{i, {0, n}, {}, LoopKind::thread_bound, Thread::block_x}}),
                      "bound to a thread", Stage::lowered));
}

TEST_F(Equal, RenamesWhatIsDeclaredAndNothingElse) {
  const Stmt nest = loop({Alloc{t}, view, store(v, {0, 1}, a(i))});
  EXPECT_TRUE(structural_equal(nest, duplicate({nest})[0]));
  const Buffer other("A", f32, {n});
  const Stmt elsewhere = replace_buffer(nest, a, other);
  EXPECT_FALSE(structural_equal(nest, elsewhere));
  EXPECT_FALSE(find_difference(nest, elsewhere, {.buffers = {{a, other}}}));
  EXPECT_FALSE(structural_equal(i + 1, n + 1));
  EXPECT_FALSE(find_difference(i + 1, n + 1, {.vars = {{i, n}}}));
  EXPECT_TRUE(find_difference(i + n, n + n, {.vars = {{i, n}}}));
  EXPECT_FALSE(structural_equal(Expr(0.0), Expr(-0.0)));
}

TEST_F(Equal, SaysWhereTwoDiffer) {
  const auto nest = [&](const Expr& value, int line) {
    return with({loop({Stmt(Store{a, {i}, value}, Location::in("f.py", line))})});
  };
  EXPECT_EQ(to_string(*find_difference(nest(a(i + 1), 3), nest(a(i - 1), 9))),
            "in block \"root\", loop i, the store to A: i + 1 versus i - 1 (f.py:3 and f.py:9)");
  EXPECT_FALSE(structural_equal(with({loop({})}), with({For{i, {0, n}, {}, LoopKind::parallel}})));
  EXPECT_FALSE(structural_equal(with({Alloc{t}}), with({Alloc{Buffer("T", f32, {4}, "local")}})));
}

}  // namespace
}  // namespace loopwright
