// Where a temporary lives and how its rows are spaced. Neither changes an element.

#include "schedule/legality/dataflow.h"
#include "schedule/legality/lookup.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

Buffer written_buffer(const Call& call) {
  return call.buffer("buffer_index", call.block("block").back(), BufferRef::Side::write).buffer;
}

std::vector<Stmt> views_into(const Function& function, const Views& views, const Buffer& owner) {
  std::vector<Stmt> found;
  walk_pruned(function.root, [&](const Stmt& stmt) {
    const View* view = stmt.as<View>();
    if (view != nullptr && views.owner(view->buffer) == owner) found.push_back(stmt);
    return stmt.contains(StmtKind::view);
  });
  return found;
}

/// Whether some code counts on the strides that `owner` has now.
bool strides_are_fixed(const Function& function, const Views& views, const Buffer& owner) {
  bool fixed = !owner.info().strides.empty();
  for (const Stmt& view : views_into(function, views, owner)) {
    fixed = fixed || view.as<View>()->offset.defined();
  }
  const auto look_at = [&](const Expr& call) {
    if (call.op() != Op::call_extern && call.op() != Op::intrinsic) return;
    bool spans_rows = false;
    bool told = false;
    walk(call, [&](const Expr& node) {
      if (!node.buffer().defined() || views.owner(node.buffer()) != owner) return;
      told = told || node.op() == Op::stride;
      const bool flat = node.op() == Op::pointer && !node.operand(0).is_constant(0);
      fixed = fixed || (flat && node.buffer().rank() > 1);
      spans_rows = spans_rows || (node.dtype() == DType::handle && node.buffer().rank() > 1);
    });
    fixed = fixed || (call.op() == Op::call_extern && spans_rows && !told);
  };
  for (const Stmt& user : Aliases(function.root, views, owner).users_in(function.root)) {
    walk_exprs(user, look_at);
  }
  return fixed;
}

void set_scope(Call& call) {
  const Views views(call.function.root);
  const Buffer owner = views.owner(written_buffer(call));
  const Scope scope = call.scope("storage_scope");
  if (owner.scope() == scope) return;
  require_temporary(call.function, views, owner, "the scope");
  std::vector<Buffer> names = {owner};
  for (const Stmt& view : views_into(call.function, views, owner)) {
    names.push_back(view.as<View>()->buffer);
  }
  for (const Buffer& buffer : names) {
    BufferInfo info = buffer.info();
    info.scope = scope;
    swap_buffer(call.function, buffer, Buffer(std::move(info)));
  }
}

void storage_align(Call& call) {
  const Buffer buffer = written_buffer(call);
  const auto rank = static_cast<int64_t>(buffer.rank());
  const int64_t axis = call.integer("axis");
  const int64_t factor = call.integer("factor");
  if (axis < -rank || axis >= rank) throw bad_argument("{} has no axis {}", buffer.name(), axis);
  if (factor < 1 || call.integer("offset") < 0) {
    throw bad_argument("the factor must be positive, and the offset at least 0");
  }
  const Views views(call.function.root);
  require_temporary(call.function, views, buffer, "the strides");
  if (views.find(buffer) != nullptr || strides_are_fixed(call.function, views, buffer)) {
    throw refusal(
        "cannot change the strides of {}: its declaration, a view or a pointer fixes them",
        buffer.name());
  }
  const StrideAlignment wanted = {static_cast<int>((axis + rank) % rank), factor,
                                  call.integer("offset") % factor};
  BufferInfo info = buffer.info();
  std::erase_if(info.stride_alignments,
                [&](const StrideAlignment& old) { return old.axis == wanted.axis; });
  info.stride_alignments.push_back(wanted);
  swap_buffer(call.function, buffer, Buffer(std::move(info)));
}

void swizzle(Call& call) {
  constexpr int64_t kMaxBit = 20;
  const Buffer buffer = written_buffer(call);
  const int64_t bits = call.integer("bits");
  const int64_t base = call.integer("base");
  const int64_t shift = call.integer("shift");
  if (bits < 0 || base < 0 || shift < bits || base > kMaxBit || shift > kMaxBit) {
    throw bad_argument("it needs 0 <= bits <= shift <= {0} and 0 <= base <= {0}", kMaxBit);
  }
  const Views views(call.function.root);
  require_temporary(call.function, views, buffer, "the layout");
  require_element_accesses(call.function.root, views, buffer);
  if (!buffer.info().strides.empty()) {
    throw refusal("cannot swizzle {}: its declaration fixes its strides", buffer.name());
  }
  BufferInfo info = buffer.info();
  info.swizzle = {};
  if (bits > 0) {
    info.swizzle = {static_cast<int>(bits), static_cast<int>(base), static_cast<int>(shift)};
  }
  swap_buffer(call.function, buffer, Buffer(std::move(info)));
}

}  // namespace

std::vector<Primitive> declared_in_storage() {
  using enum ValueKind;
  return {
      {.name = "storage_align",
       .summary = "Asks that the stride of an axis be `offset` modulo `factor`.",
       .parameters = {{"block", block},
                      {"buffer_index", buffer},
                      {"axis", integer},
                      {"factor", integer},
                      {"offset", integer}},
       .run = storage_align},
      {.name = "swizzle",
       .summary = "Permutes the storage of a temporary, to spread it over banks.",
       .parameters = {{"block", block},
                      {"buffer_index", buffer},
                      {"bits", integer},
                      {"base", integer},
                      {"shift", integer}},
       .run = swizzle},
      {.name = "set_scope",
       .summary = "Moves a temporary that the block writes to another scope.",
       .parameters = {{"block", block}, {"buffer_index", buffer}, {"storage_scope", text}},
       .run = set_scope},
  };
}

}  // namespace loopwright::primitives
