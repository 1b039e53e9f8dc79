#pragma once

#include <optional>

#include "ir/analysis/view.h"
#include "runtime/error.h"

namespace loopwright {

/// The refusal of a step after which a value in the `local` or `shared` temporary `buffer` is
/// surely read by a thread, a thread block or a kernel that has another copy of it. A reader that
/// no loop binds to the writer's axis is still to be placed or bound, and counts only if the
/// schedule is `finished`.
std::optional<Error> find_stranded_value(const Function& function, const Views& views,
                                         const Buffer& buffer, bool finished);

}  // namespace loopwright
