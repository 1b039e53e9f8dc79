// However intricate a schedule's indices are, a safe program must not pay for checks or clearing.

#include "transforms/safety/safety.h"

#include <gtest/gtest.h>

#include "auto/auto_schedule.h"
#include "ir/text.h"
#include "support/gpu_workloads.h"
#include "support/workloads.h"

namespace loopwright {
namespace {

void expect_nothing_added(const Function& function, const Target& target, const Sizes& hints) {
  const Function scheduled = auto_schedule(function, target, hints).function();
  const SafeFunction safe = make_safe(scheduled, target);
  EXPECT_TRUE(safe.function.root.same_as(scheduled.root) && safe.needs.empty())
      << to_string(target) << "\n"
      << to_text(safe.function);
}

TEST(AutoSchedule, LeavesEveryAccessProved) {
  for (const Function& function :
       {workloads::matmul(), workloads::matmul(f16), workloads::dense_relu(), workloads::softmax(),
        workloads::layer_norm(), workloads::blur(), workloads::transpose(),
        workloads::convolution(), workloads::int8_convolution(), workloads::matrix_vector(),
        workloads::matrix_vector(true)}) {
    for (const std::vector<int64_t>& values :
         {std::vector<int64_t>{256, 512, 128, 64}, {61, 1013, 37, 21}}) {
      Sizes sizes;
      for (const Var& size : function.sizes) sizes.emplace(size.name(), values[sizes.size()]);
      for (const Target& target : {Target::cpu(), Target::cuda("sm_80")}) {
        expect_nothing_added(function, target, sizes);
        expect_nothing_added(specialize(function, sizes), target, {});
      }
    }
  }
}

}  // namespace
}  // namespace loopwright
