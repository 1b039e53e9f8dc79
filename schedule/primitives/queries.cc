#include <algorithm>
#include <unordered_set>

#include "schedule/legality/dataflow.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

Value handles(const std::vector<Stmt>& statements) {
  Value::List result;
  for (const Stmt& stmt : statements) {
    if (const For* loop = stmt.as<For>()) result.emplace_back(LoopRef(loop->var));
    if (const Block* block = stmt.as<Block>()) result.emplace_back(BlockRef(*block));
  }
  return result;
}

void get_block(Call& call) {
  call.result = BlockRef(block_at(require_path(call.function, call.text("name"))));
}

void get_loops(Call& call) {
  const Path path = call.block("block");
  const size_t first = path.size() == 1 ? 0 : scope_depth(path) + 1;
  call.result = handles({path.begin() + static_cast<ptrdiff_t>(first), path.end() - 1});
}

void get_child_blocks(Call& call) {
  call.result = handles(children_of(call.block_or_loop("block_or_loop").back(), StmtKind::block));
}

void get_child_loops(Call& call) {
  call.result = handles(children_of(call.block_or_loop("block_or_loop").back(), StmtKind::loop));
}

void get_producers(Call& call) {
  call.result = handles(producers_of(call.block("block"), Views(call.function.root)));
}

void get_consumers(Call& call) {
  call.result = handles(consumers_of(call.block("block"), Views(call.function.root)));
}

void get_output_blocks(Call& call) {
  const Path scope = call.block("scope_block");
  const Views views(call.function.root);
  std::unordered_set<Buffer> temporaries;
  walk(scope.back(), [&](const Stmt& stmt) {
    const Alloc* alloc = stmt.as<Alloc>();
    if (alloc != nullptr && !escapes(call.function, views, alloc->buffer)) {
      temporaries.insert(alloc->buffer);
    }
  });
  std::vector<Stmt> outputs = children_of(scope.back(), StmtKind::block);
  std::erase_if(outputs, [&](const Stmt& block) {
    const std::vector<Buffer> writes = effects_of(block, views).writes;
    return std::all_of(writes.begin(), writes.end(),
                       [&](const Buffer& buffer) { return temporaries.contains(buffer); });
  });
  call.result = handles(outputs);
}

}  // namespace

std::vector<Primitive> declared_in_queries() {
  using enum ValueKind;
  return {
      {.name = "work_on",
       .summary = "Chooses the function in which later steps look for blocks by name.",
       .parameters = {{"func_name", function}},
       .run = [](Call&) {}},
      {.name = "get_block",
       .aliases = {"get_sblock"},
       .summary = "The one block of that name.",
       .parameters = {{"name", text}, {"func_name", function, Value()}},
       .result = block,
       .run = get_block},
      {.name = "get_loops",
       .summary = "The loops between the block and the block around it, outermost first.",
       .parameters = {{"block", block}},
       .result = loops,
       .run = get_loops},
      {.name = "get_child_blocks",
       .summary = "The outermost blocks inside a loop or a block.",
       .parameters = {{"block_or_loop", block_or_loop}},
       .result = blocks,
       .run = get_child_blocks},
      {.name = "get_child_loops",
       .summary = "The outermost loops inside a loop or a block.",
       .parameters = {{"block_or_loop", block_or_loop}},
       .result = loops,
       .run = get_child_loops},
      {.name = "get_producers",
       .summary = "The earlier blocks of its scope that write what it reads.",
       .parameters = {{"block", block}},
       .result = blocks,
       .run = get_producers},
      {.name = "get_consumers",
       .summary = "The later blocks of its scope that read what it writes.",
       .parameters = {{"block", block}},
       .result = blocks,
       .run = get_consumers},
      {.name = "get_output_blocks",
       .summary = "The child blocks that write a buffer which outlives the scope.",
       .parameters = {{"scope_block", block, "root"}},
       .result = blocks,
       .run = get_output_blocks},
  };
}

}  // namespace loopwright::primitives
