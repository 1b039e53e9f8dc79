// A pass from outside the library: it lowers each copy nest marked `pragma_dma_in` to one call of
// an accelerator's DMA function, and the program then runs with a model of that function.

#include <loopwright/loopwright.h>

#include <cstdio>
#include <cstring>

namespace lw = loopwright;

namespace {

// Each tile of 4 rows is staged on chip with its halo, which the image's edges cut short.
constexpr const char* kProgram = R"(
@T.prim_func
def blur(image: T.Buffer((12, 16), "int32"), out: T.Buffer((12, 16), "int32")):
    staged = T.alloc_buffer((12, 16), "int32", scope="shared")
    for tile in range(3):
        for y in T.serial(6, annotations={"pragma_dma_in": "image"}):
            for x in range(16):
                with T.block("stage"):
                    T.where(1 <= tile * 4 + y and tile * 4 + y < 13)
                    vy = T.axis.spatial(12, tile * 4 + y - 1)
                    staged[vy, x] = image[vy, x]
        for y, x in T.grid(4, 16):
            with T.block("blur"):
                vy = T.axis.spatial(12, tile * 4 + y)
                out[vy, x] = staged[T.max(vy - 1, 0), x] + staged[vy, x] + staged[T.min(vy + 1, 11), x]
)";

/// Whether the last index is `column`, and no other uses it.
bool runs_along_a_row(std::span<const lw::Expr> indices, const lw::Var& column) {
  return indices.size() == 2 && indices[1].same_as(column) && !lw::uses(indices[0], column);
}

/// Matches `for y: [if guard:] for x: to[.., x] = from[.., x]`, and copies each row with one call.
lw::Replacement rows_to_dma(lw::For rows) {
  if (!rows.annotations.erase("pragma_dma_in") || rows.body.size() != 1) return std::nullopt;
  const lw::If* guard = rows.body[0].as<lw::If>();
  const lw::Body& nest = guard != nullptr ? guard->then_body : rows.body;
  const lw::For* columns = nest.size() == 1 ? nest[0].as<lw::For>() : nullptr;
  if (columns == nullptr || columns->body.size() != 1) return std::nullopt;
  const lw::Store* copy = columns->body[0].as<lw::Store>();
  if (copy == nullptr || copy->value.op() != lw::Op::load ||
      !runs_along_a_row(copy->indices, columns->var) ||
      !runs_along_a_row(copy->value.operands(), columns->var)) {
    return std::nullopt;
  }

  const lw::Expr& first = columns->range.min;
  const lw::Stmt call = lw::Evaluate{
      lw::call_extern(lw::DType::none, "dma_in",
                      {lw::address_of(copy->buffer, {copy->indices[0], first}),
                       lw::address_of(copy->value.buffer(), {copy->value.operand(0), first}),
                       columns->range.extent * lw::size_of(copy->buffer.dtype())})};
  rows.body = {guard != nullptr ? lw::If{guard->condition, {call}, guard->else_body} : call};
  return rows;
}

}  // namespace

int main() {
  const lw::Function program = lw::parse_function(kProgram);
  const lw::Target target = lw::Target::cpu().with_capacity("shared", 512);

  lw::CompileOptions options;
  options.pipeline = lw::Pipeline::lowering(target);
  options.pipeline
      ->insert_after("hoist_guards",
                     lw::pattern_pass("lower_dma", {lw::Pattern::on<lw::For>("rows", rows_to_dma)}))
      .verify_each()
      .observe([](const lw::Pass& pass, const lw::Function& function) {
        if (pass.name == "lower_dma") std::puts(lw::to_text(function).c_str());
      });
  int transfers = 0;
  options.externs.add("dma_in", [&](void* to, const void* from, int bytes) {
    std::memcpy(to, from, bytes);
    ++transfers;
  });

  const lw::Tensor image = lw::Tensor::random(lw::i32, {12, 16}, 1);
  const lw::Tensor expected = lw::Tensor::zeros(lw::i32, {12, 16});
  const lw::Tensor out = lw::Tensor::zeros(lw::i32, {12, 16});
  lw::compile(program, lw::Target::interp())(image, expected);
  lw::compile(program, target, options)(image, out);

  int wrong = 0;
  for (int64_t at = 0; at < out.size(); ++at) wrong += out.get(at) == expected.get(at) ? 0 : 1;
  std::printf("%d rows came by DMA, and %d elements are wrong\n", transfers, wrong);
  return transfers == 16 && wrong == 0 ? 0 : 1;
}
