#include "ir/nodes/loop_marks.h"
#include "ir/text/dim_align.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// The annotations that record what a step has proved, and those steps.
constexpr std::pair<const char*, const char*> kMarksOfSteps[] = {
    {kPipelineStagesKey, "software_pipeline"}, {kWarpInstructionKey, "tensorize"},
    {kResidentBlocksKey, "persist"},           {kClusterKey, "cluster"},
    {kProducerKey, "specialize_warps"},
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
  if (const Block* block = path.back().as<Block>()) return call.replace(path, {edited(*block)});
  // A step names a mark as a stored program spells it.
  For loop = *path.back().as<For>();
  loop.annotations = spelled_annotations(loop);
  loop.marks = {};
  call.replace(path, {edited(std::move(loop))});
}

void annotate(Call& call) {
  const Attribute value = *call.value("ann_val").attribute();
  for (const auto& [key, step] : kMarksOfSteps) {
    if (call.text("ann_key") != key) continue;
    throw refusal("cannot set \"{}\", which is the mark of another step", key)
        .with_help(fmt::format("apply {} to the loop", step));
  }
  edit_annotations(call, [&](Annotations& all) { all.set(call.text("ann_key"), value); });
}

void unannotate(Call& call) {
  edit_annotations(call, [&](Annotations& all) {
    const std::string& key = call.text("ann_key");
    if (!all.erase(key)) throw bad_argument("there is no annotation \"{}\"", key);
  });
}

}  // namespace

std::vector<Primitive> declared_in_annotate() {
  using enum ValueKind;
  return {
      {.name = "annotate",
       .summary = "Sets an annotation of a loop or a block.",
       .parameters = {{"block_or_loop", block_or_loop}, {"ann_key", text}, {"ann_val", attribute}},
       .run = annotate},
      {.name = "unannotate",
       .summary = "Removes an annotation.",
       .parameters = {{"block_or_loop", block_or_loop}, {"ann_key", text}},
       .run = unannotate},
  };
}

}  // namespace loopwright::primitives
