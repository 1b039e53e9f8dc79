#include "arith/access/pipeline.h"
#include "arith/access/warp_tiles.h"
#include "ir/text/dim_align.h"
#include "schedule/primitives/primitives.h"

namespace loopwright::primitives {
namespace {

/// The annotations that record what a step has proved, and those steps.
constexpr std::pair<const char*, const char*> kMarksOfSteps[] = {
    {kPipelineStagesKey, "software_pipeline"},
    {kWarpInstructionKey, "tensorize"},
};

void edit_annotations(Call& call, Callback<void(Annotations&)> edit) {
  const Path path = call.block_or_loop("block_or_loop");
  const auto edited = [&](auto fields) {
    edit(fields.annotations);
    if (path.back().kind() == StmtKind::block) {
      refuse_alignment_annotation(fields.annotations, ErrorCode::invalid_argument);
    }
    return path.back().with(std::move(fields));
  };
  const For* loop = path.back().as<For>();
  call.replace(path, {loop != nullptr ? edited(*loop) : edited(*path.back().as<Block>())});
}

}  // namespace

void annotate(Call& call) {
  const std::optional<Attribute> value = call.value("ann_val").attribute();
  if (!value || value->kind() == Attribute::Kind::none) {
    throw bad_argument("`ann_val` must be a number, a string, or a list or dict of them");
  }
  for (const auto& [key, step] : kMarksOfSteps) {
    if (call.text("ann_key") != key) continue;
    throw refusal("cannot set \"{}\", which is the mark of another step", key)
        .with_help(fmt::format("apply {} to the loop", step));
  }
  edit_annotations(call, [&](Annotations& all) { all.set(call.text("ann_key"), *value); });
}

void unannotate(Call& call) {
  edit_annotations(call, [&](Annotations& all) {
    const std::string& key = call.text("ann_key");
    if (!all.erase(key)) throw bad_argument("there is no annotation \"{}\"", key);
  });
}

}  // namespace loopwright::primitives
