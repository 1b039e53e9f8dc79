#include "transforms/memory.h"

#include <fmt/core.h>

#include "auto/memory_page.h"
#include "outputs.h"
#include "program.h"
#include "runtime/os/file.h"

namespace loopwright::cli {

void memory_command(const MemoryOptions& options) {
  const Target target = target_of(options.program);
  if (options.html == "-" && options.json) throw UsageError{"--html - excludes --json"};
  const Pipeline pipeline =
      options.passes.empty() ? Pipeline::lowering(target) : Pipeline::of(options.passes);
  const NamedFiles pages =
      options.html.empty() ? NamedFiles() : NamedFiles{{"the page", options.html}};
  check_outputs(pages, sources_of(options.program));
  const Schedule schedule = load_program(options.program, target);
  const Function function = specialize(schedule.function(), sizes_of(options.program));
  if (!pages.empty()) {
    check_outputs(pages, constant_files(function));
    write_file(options.html, memory_page(function, target, pipeline));
    if (options.html == "-") return;
  }
  const MemoryReport memory = memory_report(function, target, pipeline);
  fmt::print("{}", options.json ? to_json(memory) : to_text(memory));
}

}  // namespace loopwright::cli
