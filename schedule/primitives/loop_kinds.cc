#include "schedule/legality/broken_loop.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/ordering.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

void check_independent(const Function& function, const Path& path, bool allow_reductions) {
  const std::optional<Conflict> conflict =
      carried_conflict(function, path, {.allow_reductions = allow_reductions});
  if (!conflict) return;
  const std::string& name = loop_at(path).var.name();
  const bool reduction = conflict->second.reduction && !allow_reductions;
  std::string help = reduction
                         ? fmt::format("{} is a reduction loop: use rfactor on it first", name)
                         : fmt::format("keep {} serial", name);
  if (conflict->first.write && !conflict->first.unknowns.empty()) {
    help = reduction ? "apply atomic to the block first"
                     : help + ", or declare the store T.unique() if it writes no element twice";
  }
  throw conflict_error(*conflict, "the two would run at the same time").with_help(help);
}

void check_threads(const Function& function, const Path& path) {
  if (!carried_conflict(function, path)) return;
  check_independent(function, path, true);
  if (const std::optional<Conflict> conflict = conflict_between_threads(function, path)) {
    throw conflict_error(*conflict, "the two would run at the same time")
        .with_help(fmt::format("keep {} serial: threads reduce only into an element that is the "
                               "same for all of them, and whose index is not read from data, "
                               "unless the block is atomic",
                               loop_at(path).var.name()));
  }
}

void set_kind(Call& call, LoopKind kind, Thread thread = Thread::none) {
  const Path path = call.loop("loop");
  if (kind != LoopKind::unrolled && !loop_at(path).range.extent.is_constant(1)) {
    if (is_thread_axis(thread)) {
      check_threads(call.function, path);
    } else {
      check_independent(call.function, path, kind == LoopKind::vectorized);
    }
  }
  For loop = loop_at(path);
  loop.kind = kind;
  loop.thread = thread;
  call.replace(path, {path.back().with(std::move(loop))});
}

void parallel(Call& call) { set_kind(call, LoopKind::parallel); }

void vectorize(Call& call) { set_kind(call, LoopKind::vectorized); }

void unroll(Call& call) { set_kind(call, LoopKind::unrolled); }

void bind(Call& call) {
  const std::string& name = call.text("thread_axis");
  const Thread thread = parse_thread(name).value_or(Thread::none);
  if (thread == Thread::none) {
    throw bad_argument("\"{}\" is no thread axis", name)
        .with_help("the axes are blockIdx, threadIdx and vthread, each with .x, .y or .z");
  }
  set_kind(call, LoopKind::thread_bound, thread);
}

}  // namespace

std::vector<Primitive> declared_in_loop_kinds() {
  using enum ValueKind;
  return {
      {.name = "parallel",
       .summary = "Runs the iterations on the processor's threads.",
       .parameters = {{"loop", loop}},
       .run = parallel},
      {.name = "vectorize",
       .summary = "Runs the iterations in the lanes of vectors.",
       .parameters = {{"loop", loop}},
       .run = vectorize},
      {.name = "unroll",
       .summary = "Writes out each iteration.",
       .parameters = {{"loop", loop}},
       .run = unroll},
      {.name = "bind",
       .summary = "Runs the iterations along an axis of a GPU's blocks or threads.",
       .parameters = {{"loop", loop}, {"thread_axis", text}},
       .run = bind},
  };
}

}  // namespace loopwright::primitives
