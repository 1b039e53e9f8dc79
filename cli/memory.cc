#include "transforms/memory.h"

#include <fmt/core.h>

#include "program.h"

namespace loopwright::cli {

void memory_command(const MemoryOptions& options) {
  const Target target = target_of(options.program);
  const Schedule schedule = load_program(options.program, target);
  const MemoryReport memory =
      memory_report(specialize(schedule.function(), sizes_of(options.program)), target);
  fmt::print("{}", options.json ? to_json(memory) : to_text(memory));
}

}  // namespace loopwright::cli
