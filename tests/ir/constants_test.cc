#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/text.h"
#include "support/errors.h"

namespace loopwright {
namespace {

constexpr const char* kUsesGain =
    "@T.prim_func\ndef f(Y: T.Buffer((1,), 'int32')):\n    Y[0] = GAIN\n";

std::string stored_gain(const std::string& text) {
  return to_string(parse_function(text, "p.py").body()[0].as<Store>()->value);
}

TEST(Constants, OneThatPythonMayRebindIsAnError) {
  for (const std::string python : {
           "if FAST:\n    GAIN = 5",
           "if FAST: pass\nelse: GAIN += 1",
           "for GAIN in range(3): pass",
           "for k, (j, *GAIN) in pairs:\n    pass",
           "while more():\n    GAIN *= 2",
           "while (GAIN := more()): pass",
           "x = [(GAIN := k) for k in range(3)]",
           "with open(name) as (f, GAIN): pass",
           "try:\n    from tuned import GAIN\nexcept ImportError: pass",
           "try: pass\nexcept (A, B) as GAIN: pass",
           "GAIN, BIAS = 5, 6",
           "[BIAS, GAIN] = pair",
           "BIAS = GAIN = 5",
           "GAIN = BIAS = 5",
           "x = 1; del x, GAIN",
           "import GAIN.more",
           "import numbers as GAIN",
           "from tuned import (BIAS,\n    other as GAIN)",
           "from tuned import *",
           "def GAIN(): pass",
           "async def GAIN(): pass",
           "class GAIN: pass",
           "def tune():\n    global BIAS, GAIN\n    GAIN = 5\nGAIN = 4\ntune()",
           "class Tuner:\n    def run(self):\n        global GAIN\n        GAIN = 5",
           "globals()['GAIN'] = 5",
           "exec(open('tuned.py').read())",
           "setattr(sys.modules[__name__], 'GAIN', 5)",
       }) {
    const std::string text = "GAIN = 3\n" + python + "\n" + kUsesGain;
    // The grammar lacks `:=`, except in what it skips.
    const bool parses = !python.starts_with("x = [");
    EXPECT_TRUE(throws([&] { stored_gain(text); },
                       parses ? ErrorCode::invalid_program : ErrorCode::syntax,
                       {parses ? "may rebind GAIN" : "expected", "p.py:"}))
        << python;
  }
}

TEST(Constants, AnImportInAFunctionCannotHideOne) {
  EXPECT_TRUE(throws(
      [] {
        parse_function(R"(
GAIN = 3
@T.prim_func
def f(B: T.Buffer((1,), "int32")):
    from tuned import GAIN
    B[0] = GAIN
)");
      },
      ErrorCode::unsupported, {"'from'", ":5:"}));
}

TEST(Constants, TheErrorNamesTheStatementAndReachesWhatIsDerived) {
  EXPECT_TRUE(throws(
      [] { stored_gain(std::string("K = 1\nif FAST:\n    K = 2\nGAIN = K * 2\n") + kUsesGain); },
      ErrorCode::invalid_program, {"line 3 may rebind K", "p.py:2:1", "line 7 uses GAIN"}));
  EXPECT_TRUE(throws(
      [] {
        parse_function(
            "D = 'int8'\nif WIDE: D = 'int32'\n@T.prim_func\n"
            "def f(Y: T.Buffer((1,), D)):\n    Y[0] = 1");
      },
      ErrorCode::invalid_program, {"may rebind D"}));
}

TEST(Constants, OtherPythonLeavesThemAlone) {
  for (const std::string python : {
           "def helper(GAIN=1):\n    GAIN = 5\n    for GAIN in x: pass",
           "class Config:\n    GAIN = 5",
           "options.GAIN = 5",
           "table['GAIN'], other = GAIN, 1",
           "print(GAIN=5)",
           "f = lambda GAIN=5: GAIN",
           "xs = [GAIN for GAIN in range(3)]",
           "GAIN: int",
           "from GAIN import other",
           "from tuned import GAIN as other",
           "if GAIN == 3: other = GAIN",
           "if FAST: GAIN = 5\nGAIN = 3",
           "GAIN += 4\nGAIN -= 4",
           "GAIN = 0 or GAIN",
       }) {
    EXPECT_EQ(stored_gain("GAIN = 3\n" + python + "\n" + kUsesGain), "T.int32(3)") << python;
  }
  EXPECT_EQ(stored_gain(std::string("from tvm import *\nGAIN = 3\n") + kUsesGain + "del GAIN\n"),
            "T.int32(3)");
}

TEST(Constants, AClassHasItsOwnUnlessThatIsAmbiguous) {
  const auto in_class = [](const std::string& name, const std::string& value) {
    return "class " + name + ":\n  GAIN = " + value + "\n  @T.prim_func\n  def " + name +
           "(Y: T.Buffer((1,), 'int32')):\n    Y[0] = GAIN\n";
  };
  EXPECT_THAT(to_text(parse_module(in_class("a", "1") + in_class("b", "2"))),
              testing::AllOf(testing::HasSubstr("T.int32(1)"), testing::HasSubstr("T.int32(2)")));
  for (const std::string& text :
       {"GAIN = 2\n" + in_class("a", "1"), in_class("a", "1") + "  GAIN = 2\n"}) {
    EXPECT_TRUE(throws([&] { parse_module(text); }, ErrorCode::invalid_program, {"rebind GAIN"}));
  }
}

TEST(Constants, AFunctionThatMayBeDefinedAgainIsAnError) {
  EXPECT_TRUE(throws(
      [] {
        parse_module(std::string("GAIN = 3\n") + kUsesGain +
                     "if FAST:\n  @T.prim_func\n  def f(Y: T.handle):\n    pass\n");
      },
      ErrorCode::invalid_program, {"f is defined again"}));
}

}  // namespace
}  // namespace loopwright
