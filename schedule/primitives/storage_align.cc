#include "schedule/legality/dataflow.h"
#include "schedule/legality/lookup.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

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

}  // namespace

std::vector<Primitive> declared_in_storage_align() {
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
  };
}

}  // namespace loopwright::primitives
