// Like a loop's kind, the mark says how the loop runs and not what it computes. Later steps may
// change the body, so lowering finds the fetches anew.

#include <algorithm>

#include "arith/access/dependence.h"
#include "arith/access/facts.h"
#include "arith/access/named_tests.h"
#include "arith/access/pipeline.h"
#include "ir/analysis/pointers.h"
#include "schedule/legality/lookup.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// Whether each read of `buffer` in `stmt` takes a value from the same iteration of a loop there.
/// The loops around `apart`, which is on the way, do not count.
bool reads_within_iterations(Analyzer& analyzer, const Views& views, const Stmt& stmt,
                             const Buffer& buffer, const Path& apart) {
  if (!contains(effects_of(stmt, views).reads, buffer)) return true;
  const auto is_it = [&](const Stmt& other) { return other.same_as(stmt); };
  const For* loop = stmt.as<For>();
  const Stmt header = map_bodies(stmt, [](const Body&) { return Body(); });
  if (contains(effects_of(header, views).reads, buffer)) return false;
  if (loop != nullptr && std::none_of(apart.begin(), apart.end() - 1, is_it)) {
    const Analyzer::Frame frame(analyzer);
    enter_body(analyzer, stmt, loop->body);
    if (self_contained(analyzer,
                       collect_accesses(with_named_tests(loop->body, views), views, buffer)))
      return true;
  }
  bool holds = !is_it(apart.back());
  map_with_facts(analyzer, stmt, [&](const Stmt& child) {
    holds = holds && reads_within_iterations(analyzer, views, child, buffer, apart);
    return Body{child};
  });
  return holds;
}

/// Declares in the loop a buffer of its own for each one through which no value enters or
/// leaves an iteration.
void declare_own_buffers(Call& call, const Views& views, const Path& path, FetchScopes scopes) {
  const Function& function = call.function;
  For loop = loop_at(path);
  std::vector<Buffer> replaced;
  for (const Buffer& buffer : effects_of(path.back(), views).writes) {
    Analyzer analyzer(function);
    if ((scopes == FetchScopes::shared && buffer.scope().kind() != Scope::Kind::shared) ||
        escapes(function, views, buffer) || contains(allocated_in(path.back()), buffer) ||
        has_pointer(path.back()) || !views_into(function, views, buffer).empty() ||
        !reads_within_iterations(analyzer, views, function.root, buffer, path)) {
      continue;
    }
    const Buffer own(buffer.info());
    for (Stmt& stmt : loop.body) stmt = replace_buffer(stmt, buffer, own);
    loop.body.insert(loop.body.begin(), path.back().with(Alloc{own}));
    replaced.push_back(buffer);
  }
  call.replace(path, {path.back().with(std::move(loop))});
  const Stmt root = call.function.root;
  call.function = call.function.with_body(rewrite(call.function.body(), [&](const Stmt& stmt) {
    const Alloc* alloc = stmt.as<Alloc>();
    const bool is_left = alloc && contains(replaced, alloc->buffer) && !uses(root, alloc->buffer);
    return is_left ? Body() : Body{stmt};
  }));
}

bool has_fetch(const Function& function, const Path& path, FetchScopes scopes) {
  const Views views(function.root);
  std::vector<Buffer> own = private_buffers(function, views, path);
  if (scopes == FetchScopes::any) {
    for (const Ring& ring : rings_of(function, views, path, 1)) own.push_back(ring.buffer);
  }
  return !leading_fetches(path.back(), views, own, scopes).statements.empty();
}

/// Whether the loop has a fetch, if need be once it has buffers of its own.
bool find_fetch(Call& call, const Var& var, FetchScopes scopes) {
  const Function before = call.function;
  const Path path = path_to(before.root, var);
  if (has_fetch(before, path, scopes)) return true;
  declare_own_buffers(call, Views(before.root), path, scopes);
  if (has_fetch(call.function, path_to(call.function.root, var), scopes)) return true;
  call.function = before;
  return false;
}

void software_pipeline(Call& call) {
  Path path = call.loop("loop");
  const int64_t stages = call.integer("stages");
  if (stages < 1 || stages > kMaxPipelineStages) {
    throw bad_argument("`stages` must be from 1 to {}, not {}", kMaxPipelineStages, stages);
  }
  const Var var = loop_at(path).var;
  const LoopKind kind = loop_at(path).kind;
  if (stages > 1 && kind != LoopKind::serial && kind != LoopKind::unrolled)
    throw refusal("needs a loop whose iterations run in order, and {} is none", var.name());
  if (stages > 1 && !find_fetch(call, var, FetchScopes::shared) &&
      !find_fetch(call, var, FetchScopes::any)) {
    throw refusal("finds nothing in loop {} that can run ahead", var.name())
        .with_help(
            "the loop must fill a buffer that only this iteration uses, from what the "
            "loop does not write: apply cache_read and compute_at first");
  }
  path = path_to(call.function.root, var);
  For loop = loop_at(path);
  loop.marks.pipeline_stages = stages;
  call.replace(path, {path.back().with(std::move(loop))});
}

}  // namespace

std::vector<Primitive> declared_in_software_pipeline() {
  using enum ValueKind;
  return {
      {.name = "software_pipeline",
       .summary = "Has a loop's fetches run ahead of their uses.",
       .parameters = {{"loop", loop}, {"stages", integer}},
       .run = software_pipeline},
  };
}

}  // namespace loopwright::primitives
