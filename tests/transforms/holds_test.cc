#include <absl/strings/str_replace.h>

#include <cstring>

#include "transforms/lowering.h"
#include "transforms/ownership.h"

namespace loopwright {
namespace {

/// Moves the bytes of the oldest `begin(to, from, count)` only at `finish()`.
InterpreterOptions late_engine() {
  return {.call_extern = [queue = std::make_shared<std::vector<std::vector<Scalar>>>()](
                             const ExternCall& call) {
    if (call.name == "begin") queue->emplace_back(call.arguments.begin(), call.arguments.end());
    if (call.name == "finish") {
      const std::vector<Scalar>& move = queue->front();
      std::memcpy(move[0].as_pointer(), move[1].as_pointer(), move[2].as_int());
      queue->erase(queue->begin());
    }
    return Scalar();
  }};
}

/// `sent` leaves for Y while `other` is in use, and then `ending` runs.
Function send_while_working(const std::string& scope, const std::string& ending) {
  return program(absl::StrReplaceAll(R"(
def f(X: T.Buffer((2, 64), "uint8"), Y: T.Buffer((2, 64), "uint8"), Z: T.Buffer((2, 64), "uint8")):
    sent = T.alloc_buffer((2, 64), "uint8", scope="$scope")
    other = T.alloc_buffer((2, 64), "uint8", scope="$scope")
    for i, j in T.grid(2, 64):
        sent[i, j] = X[i, j] + T.uint8(9)
    with T.block("begin"):
        T.reads(sent[0:2, 0:64])
        T.writes(Y[0:2, 0:64])
        T.call_extern("void", "begin", Y.access_ptr("w"), sent.access_ptr("r"), 128)
    for i, j in T.grid(2, 64):
        other[i, j] = X[i, j] ^ T.uint8(85)
    for i, j in T.grid(2, 64):
        Z[i, j] = other[1 - i, j]
    $ending
)",
                                     {{"$scope", scope}, {"$ending", ending}}));
}

TEST(Holds, KeepWhatABlockDeclaresFromEveryPlanner) {
  for (const char* scope : {"global", "shared", "sram", "local"}) {
    for (const char* ending : {R"(with T.block("finish"):
        T.reads(sent[0:2, 0:64])
        T.writes(Y[0:2, 0:64])
        T.call_extern("void", "finish"))",
                               R"(with T.block("reads_only"):
        T.reads(sent[0:2, 0:64])
        T.call_extern("void", "finish"))",
                               R"(T.call_extern("void", "finish")
    with T.block("no_call"):
        T.reads(sent[0:2, 0:64])
        T.writes()
        T.evaluate(0))"}) {
      const Function function = send_while_working(scope, ending);
      EXPECT_TRUE(lowers_rightly(function, {{}}, late_engine())) << scope << ending;
      const Function again = parse_function(to_text(lower(function, narrow_cpu())));
      EXPECT_TRUE(lowers_rightly(again, {{}}, late_engine())) << scope << ending;
    }
  }
}

TEST(Holds, LastToTheEndOfTheBlock) {
  EXPECT_TRUE(lowers_rightly(program(R"(
def f(X: T.Buffer((64,), "uint8"), Y: T.Buffer((64,), "uint8"), Z: T.Buffer((64,), "uint8")):
    sent = T.alloc_buffer((64,), "uint8")
    for j in range(64):
        sent[j] = X[j] + T.uint8(9)
    with T.block("overlap"):
        T.reads(sent[0:64], X[0:64])
        T.writes(Y[0:64], Z[0:64])
        other = T.alloc_buffer((64,), "uint8")
        T.call_extern("void", "begin", Y.access_ptr("w"), sent.access_ptr("r"), 64)
        for j in range(64):
            other[j] = X[j] ^ T.uint8(85)
        for j in range(64):
            Z[j] = other[63 - j]
        T.call_extern("void", "finish")
)"),
                             {{}}, late_engine()));
}

TEST(Holds, KeepARowThatIsInFlightAcrossIterations) {
  const Function function = program(R"(
def f(X: T.Buffer((4, 16), "uint8"), Y: T.Buffer((4, 16), "uint8")):
    rows = T.alloc_buffer((4, 16), "uint8", scope="sram")
    for i in range(5):
        if i < 4:
            for j in range(16):
                rows[i, j] = X[i, j] + T.uint8(9)
            with T.block("begin"):
                T.reads(rows[i, 0:16])
                T.writes(Y[i, 0:16])
                T.call_extern("void", "begin", T.address_of(Y[i, 0]), T.address_of(rows[i, 0]), 16)
        if i > 0:
            with T.block("finish"):
                T.reads(rows[i - 1, 0:16])
                T.writes(Y[i - 1, 0:16])
                T.call_extern("void", "finish")
)");
  EXPECT_TRUE(lowers_rightly(function, {{}}, late_engine()));
  EXPECT_EQ(shape_of(function, "rows"), "4, 16");
}

TEST(Holds, LetARowShrinkThatLandsInItsIteration) {
  const Function function = program(R"(
def f(X: T.Buffer((4, 16), "uint8"), Y: T.Buffer((4, 16), "uint8")):
    rows = T.alloc_buffer((4, 16), "uint8", scope="sram")
    for i in range(4):
        with T.block("begin"):
            T.reads(X[i, 0:16])
            T.writes(rows[i, 0:16])
            T.call_extern("void", "begin", T.address_of(rows[i, 0]), T.address_of(X[i, 0]), 16)
        with T.block("finish"):
            T.reads(X[i, 0:16])
            T.writes(rows[i, 0:16])
            T.call_extern("void", "finish")
        for j in range(16):
            Y[i, j] = rows[i, 15 - j]
)");
  EXPECT_TRUE(lowers_rightly(function, {{}}, late_engine()));
  EXPECT_EQ(shape_of(function, "rows"), "1, 16");
}

TEST(Holds, ShowInLifetimesAndCapacities) {
  const Function function = program(R"(
def f(X: T.Buffer((64,), "uint8"), Y: T.Buffer((64,), "uint8")):
    first = T.alloc_buffer((64,), "uint8", scope="sram")
    second = T.alloc_buffer((64,), "uint8", scope="sram")
    unused = T.alloc_buffer((64,), "uint8")
    for j in range(64):
        first[j] = X[j]
    for j in range(64):
        second[j] = X[j]
    for j in range(64):
        Y[j] = second[63 - j]
    with T.block("keep"):
        T.reads(first[0:64], unused[0:64])
        T.evaluate(0)
)");
  const Ownership ownership(function);
  const std::vector<Buffer>& buffers = ownership.buffers();
  EXPECT_TRUE(ownership.lifetime(buffers[2])->meets(*ownership.lifetime(buffers[3])));
  EXPECT_TRUE(lowers_rightly(function));
  EXPECT_TRUE(throws([&] { lowered_text(function, narrow_cpu().with_capacity("sram", 64)); },
                     ErrorCode::limit, {"needs 128 bytes"}));
}

}  // namespace
}  // namespace loopwright
