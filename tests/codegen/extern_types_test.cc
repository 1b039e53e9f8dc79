#include "codegen/c/extern_types.h"

#include <gtest/gtest.h>

#include "codegen/compile.h"
#include "codegen/export.h"
#include "ir/text.h"
#include "runtime/os/process.h"
#include "support/environment.h"
#include "support/errors.h"

namespace loopwright {
namespace {

constexpr const char* kDeclared = R"(
#include <stddef.h>
#include <stdint.h>
typedef double wide;
typedef struct pair { double a, b, c; } pair;
typedef pair* pair_ref;
enum mode { kPlain };
#define DEFINE(name) wide name(const wide x) { return x; }
DEFINE(keep)
__attribute__((unused)) static int fabs_like(int x) { return x; }
void (scale)(size_t n, float x[static n], const void* more, enum mode how) {}
int count(const char* text, _Bool flag, uint16_t half, int8_t small) { return 0; }
void each(pair_ref p, int (*visit)(int, int), register unsigned n);
pair whole(pair p);
float* find(float* restrict x) { return x; }
float floor(float x) { return x; }
int table[4] = {1, 2}, (*hook)(void) = 0;
int old();
float older(x) float x; { return x; }
const int pick(enum mode, const pair_ref restrict p);
int none() { return 0; }
)";

Function calling(const std::string& line) {
  return parse_function(
      "@T.prim_func\ndef f(F: T.Buffer((4,), 'float32'), D: T.Buffer((4,), 'float64'), "
      "I: T.Buffer((4,), 'int32')):\n  " +
          line + "\n",
      "p.py");
}

class ExternTypes : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!find_program(GetParam())) GTEST_SKIP() << "it is not installed";
  }
  static void check(const std::string& line) {
    check_extern_types(calling(line), Externs().link_source(kDeclared, "own.c"));
  }

  ScopedVariable compiler_{"LOOPWRIGHT_CC", GetParam()};
};

TEST_P(ExternTypes, CallsThatAgreePass) {
  EXPECT_NO_THROW(check(R"(D[0] = T.call_extern("float64", "keep", D[1])
  T.call_extern("int32", "scale", T.int64(4), F.data, D.data, 0)
  I[0] = T.call_extern("int32", "count", "text", True, T.float16(1), T.int8(1))
  T.call_extern("void", "each", D.data, D.data, 4)
  T.call_extern("void", "find", T.address_of(F[1]))
  F[0] = T.call_extern("float32", "floor", F[1]) + T.call_extern("float32", "cbrtf", F[1])
  F[0] = T.call_extern("float32", "fabs_like", F[1])
  T.call_extern("void", "old", 1)
  I[0] = T.call_extern("int32", "pick", 0, D.data)
  T.call_extern("void", "memcpy", F.data, I.data, T.int64(4))
  T.call_extern("int32", "printf", "%d", I[0]))"));
}

TEST_P(ExternTypes, OthersShowBothSignatures) {
  struct Declared {
    const char* line;
    const char* called;
    const char* declared;
  };
  for (const Declared& each : std::vector<Declared>{
           {"F[0] = T.call_extern('float32', 'erfc', F[1])", "float32 erfc(float32)",
            "double erfc"},
           {"D[0] = T.call_extern('float64', 'sinf', F[1])", "result", "float sinf"},
           {"I[0] = T.call_extern('int32', 'labs', I[1])", "int32 labs(int32)", "long int labs"},
           {"T.call_extern('int32', 'printf', '%f', F[0])", "\"...\"", "printf"},
           {"D[0] = T.call_extern('float64', 'keep', 0.1)", "keep(float32)",
            "wide keep(const wide"},
           {"T.call_extern('void', 'scale', T.int64(4), D.data, D.data, 0)", "float64*",
            "float x["},
           {"T.call_extern('void', 'scale', 4, F.data, D.data, 0)", "argument 1", "size_t n"},
           {"I[0] = T.call_extern('int32', 'scale', T.int64(4), F.data, D.data, 0)", "result",
            "void"},
           {"T.call_extern('void', 'count', 'a', True, T.uint16(1), T.uint8(1))", "argument 4",
            "int8_t"},
           {"T.call_extern('void', 'find', 0)", "find(int32)", "float* find"},
           {"T.call_extern('void', 'whole', D.data)", "argument 1", "pair whole(pair p)"},
           {"T.call_extern('void', 'none', 1)", "number of arguments", "own.c declares int none()"},
           {"T.call_extern('void', 'table')", "no function", "int table"},
           {"T.call_extern('void', 'older', F[0])", "prototype", "float older(x)"},
           {"T.call_extern('void', 'hook')", "no function", "hook"},
       }) {
    EXPECT_TRUE(throws([&] { check(each.line); }, ErrorCode::invalid_program,
                       {each.called, each.declared, "p.py:3"}))
        << each.line;
  }
}

TEST(ExternCalls, AreCheckedWhenCompiledOrExported) {
  const Function function = calling("F[0] = T.call_extern('float32', 'erfc', F[1])");
  for (const Target& target : {Target::interp(), Target::cpu()})
    EXPECT_TRUE(throws([&] { compile(function, target); }, ErrorCode::invalid_program, {"erfc"}));
  EXPECT_TRUE(throws([&] { export_source(function, Target::cpu(), "f"); },
                     ErrorCode::invalid_program, {"erfc"}));
}

INSTANTIATE_TEST_SUITE_P(Compilers, ExternTypes, testing::Values("gcc", "clang"),
                         [](const auto& given) { return std::string(given.param); });

}  // namespace
}  // namespace loopwright
