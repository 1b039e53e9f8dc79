// Counts the heap allocations of this whole test program, by replacing operator new.

#include <gtest/gtest.h>

#include <cstdlib>
#include <new>

#include "codegen/compile.h"
#include "ir/text.h"

namespace {

thread_local int allocations = 0;

}  // namespace

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace loopwright {
namespace {

TEST(Kernel, ACallAllocatesNothing) {
  const Kernel kernel = compile(parse_function(R"(
@T.prim_func
def axpy(a: T.float32, x: T.handle, y: T.handle):
    n = T.int32()
    X = T.match_buffer(x, (n + 1,), "float32")
    Y = T.match_buffer(y, (n,), "float32")
    T.assume(n >= 2)
    for i in T.parallel(n):
        Y[i] = Y[i] + a * X[i + 1]
)"),
                                Target::cpu(), {.threads = 2});
  const Tensor x = Tensor::of<float>({3}, {0, 1, 2});
  const Tensor y = Tensor::zeros(f32, {2});
  kernel(1, x, y);
  const int before = allocations;
  kernel(2, x, y);
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(y.to_vector<float>(), (std::vector<float>{3, 6}));
  EXPECT_GT(allocations, before);
}

}  // namespace
}  // namespace loopwright
