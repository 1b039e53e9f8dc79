// What a server does: many calls on a stream of its own, with no wait between them.

#include "gpu/gpu_test.h"
#include "ir/builder.h"
#include "ir/operators.h"
#include "runtime/cuda/primary_context.h"

namespace loopwright {
namespace {

LOOPWRIGHT_GPU_SUITE(Graphs);

TEST_P(Graphs, EachOfManyQueuedCallsSeesItsOwnArguments) {
  FunctionBuilder f("chain");
  const Var n = f.size("n");
  Buffer last = f.input("X", i32, {n});
  for (const char* name : {"A", "B", "C", "D", "Y"})
    last = f.compute(name, {n}, [&](Expr i) { return last(i) * 3 + last(n - 1 - i); });
  f.result(last);
  const Function chain = f.build();
  const Kernel kernel = build(chain);
  const CudaDevice& device = *kernel.cuda_device();
  const PrimaryContext::Current cuda(CudaContext::of(device).primary());
  CudaStream stream = nullptr;
  ASSERT_EQ(cuda->stream_create(&stream, kCuStreamNonBlocking), CuResult::success);
  std::vector<Tensor> inputs, results;
  for (const int64_t size : {700, 700, 700, 3, 2000, 700})
    inputs.push_back(Tensor::random(i32, {size}, inputs.size()));
  for (const Tensor& input : inputs)
    results.push_back(kernel.call({device.upload(input)}, {.stream = stream}).at(0));
  for (size_t at = 0; at < inputs.size(); ++at)
    EXPECT_TRUE(
        same_tensor(interpret(chain, {inputs[at]}).at(0), device.download(results[at], stream)));
  EXPECT_EQ(cuda->stream_destroy(stream), CuResult::success);
}

}  // namespace
}  // namespace loopwright
