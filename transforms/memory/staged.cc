#include "transforms/memory/staged.h"

#include <algorithm>
#include <unordered_set>

#include "ir/traverse.h"
#include "transforms/detail/passes.h"
#include "transforms/memory/layout.h"

namespace loopwright {
namespace {

bool has_name(const Pass& pass, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, pass.name) != names.end();
}

int count_extern_calls(const Function& function) {
  int calls = 0;
  if ((function.root.summary().flags & detail::Summary::kExtern) == 0) return calls;
  walk_exprs(function.root,
             [&](const Expr& expr) { calls += expr.op() == Op::call_extern ? 1 : 0; });
  return calls;
}

void read_slots(const Function& before, const Function& after, StagedMemory& staged) {
  const std::vector<Buffer> declared = temporaries_of(before);
  const std::unordered_set<Buffer> old(declared.begin(), declared.end());
  walk(after.root, [&](const Stmt& stmt) {
    const View* view = stmt.as<View>();
    if (view == nullptr || !old.contains(view->buffer)) return;
    staged.slots.push_back(
        {view->buffer, *view->offset.as_int() * bits_of(view->buffer.dtype()) / 8});
    int64_t& bytes = staged.arena_bytes[view->buffer.scope().plain().name()];
    bytes = std::max(bytes, *view->source.shape()[0].as_int());
  });
}

}  // namespace

std::vector<Buffer> temporaries_of(const Function& function) {
  std::vector<Buffer> buffers;
  walk(function.root, [&](const Stmt& stmt) {
    if (const Alloc* alloc = stmt.as<Alloc>()) buffers.push_back(alloc->buffer);
  });
  return buffers;
}

StagedMemory stage_memory(const Function& function, const Pipeline& pipeline,
                          PassContext& context) {
  Function current = expand_copies(function, context);
  StagedMemory staged{current, current};
  current = function;
  const std::vector<std::string> library = Pipeline::lowering(Target::cuda()).names();
  bool is_logical = true;
  bool has_blocks = true;
  int calls = count_extern_calls(function);
  const auto is_own = [&](const Pass& pass) { return std::ranges::count(library, pass.name) == 0; };
  const bool has_own = std::ranges::any_of(pipeline.passes(), is_own);
  for (Pass pass : pipeline.passes()) {
    if (has_name(pass, {"flatten_buffers", "plan_storage"})) break;
    if (pass.name == "compact_buffers") {
      pass.run = [&](const Function& placed, PassContext& shared) {
        return compact(placed, shared, staged.declared_as);
      };
    }
    has_blocks = has_blocks && pass.name != "remove_blocks";
    // Past this point a GPU's buffers are dealt out to threads, so only their slots are read.
    is_logical = is_logical && (has_blocks || (has_own && !context.target.is_gpu()));
    const auto is_packed_later = [](const Buffer& buffer) { return is_on_chip(buffer.scope()); };
    if (!is_logical && std::ranges::none_of(temporaries_of(current), is_packed_later)) break;

    const size_t remarks = context.remarks.size();
    const Function before = std::exchange(current, Pipeline({pass}).run(current, context));
    if (!is_logical) context.remarks.resize(remarks);
    if (pass.name == "plan_on_chip") {
      read_slots(before, current, staged);
      break;
    }
    // The blocks name the steps, and the library's passes change no buffer once those are gone.
    if (!is_logical || (!has_blocks && !is_own(pass))) continue;
    staged.has_blocks = has_blocks;
    staged.planned = current;
    if (count_extern_calls(current) > calls) calls = -1;
    if (calls >= 0) staged.copying = expand_copies(current, context);
  }
  return staged;
}

}  // namespace loopwright
