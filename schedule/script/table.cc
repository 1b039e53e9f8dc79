#include "schedule/script/table.h"

#include "schedule/primitives/primitives.h"

namespace loopwright {
namespace {

/// For the steps that only the schedule itself, or a reader of the trace, acts on.
void change_nothing(Call& /*call*/) {}

std::vector<Primitive> make_table() {
  using namespace primitives;
  using enum Primitive::Returns;
  const Parameter keep_units("preserve_unit_iters", true);
  const Parameter decision("decision", Value());
  // clang-format off
  return {
      {"work_on", change_nothing, nothing, {"func_name"}},
      {"get_block", get_block, one, {"name", {"func_name", Value()}}},
      {"get_loops", get_loops, list, {"block"}},
      {"get_child_blocks", get_child_blocks, list, {"block_or_loop"}},
      {"get_child_loops", get_child_loops, list, {"block_or_loop"}},
      {"get_producers", get_producers, list, {"block"}},
      {"get_consumers", get_consumers, list, {"block"}},
      {"get_output_blocks", get_output_blocks, list, {"scope_block"}},

      {"split", split, list, {"loop", "factors", keep_units, {"disable_predication", false}}},
      {"fuse", fuse, one, {"*loops", keep_units}},
      {"reorder", reorder, nothing, {"*ordered_loops"}},
      {"merge", primitives::merge, one, {"*loops"}},
      {"loop_partition", loop_partition, list, {"loop", "factors", keep_units}},
      {"add_unit_loop", add_unit_loop, one, {"block_or_loop"}},

      {"parallel", parallel, nothing, {"loop"}},
      {"vectorize", vectorize, nothing, {"loop"}},
      {"unroll", unroll, nothing, {"loop"}},
      {"bind", primitives::bind, nothing, {"loop", "thread_axis"}},
      {"software_pipeline", software_pipeline, nothing, {"loop", "stages"}},

      {"reindex", reindex, one, {"block", "buffer"}},
      {"reindex_cache_read", reindex_cache_read, one,
       {"block", "read_buffer_index", "storage_scope", "index_map"}},
      {"reindex_cache_write", reindex_cache_write, one,
       {"block", "write_buffer_index", "storage_scope", "index_map"}},
      {"rfactor", rfactor, one, {"loop", "factor_axis"}},

      {"transform_layout", transform_layout, nothing,
       {"block", "buffer", "index_map", {"pad_value", Value()},
        {"assume_injective_transform", false}}},
      {"transform_block_layout", transform_block_layout, nothing, {"block", "index_map"}},
      {"reorder_block_iter_var", reorder_block_iter_var, nothing, {"block", "new_order"}},
      {"storage_align", storage_align, nothing,
       {"block", "buffer_index", "axis", "factor", "offset"}},
      {"swizzle", swizzle, nothing, {"block", "buffer_index", "bits", "base", "shift"}},
      {"set_scope", set_scope, nothing, {"block", "buffer_index", "storage_scope"}},
      {"decompose_padding", decompose_padding, one, {"block", "loop"}},
      {"pad_einsum", pad_einsum, nothing, {"block", "padding"}},

      {"blockize", blockize, one, {"target", keep_units}},
      {"tensorize", tensorize, nothing, {"block_or_loop", "tensor_intrin", keep_units}},

      {"version", version, list, {"blocks", "condition"}},

      {"unsafe_set_dtype", unsafe_set_dtype, nothing, {"block", "buffer_index", "dtype"}},
      {"unsafe_hide_buffer_access", unsafe_hide_buffer_access, nothing,
       {"block", "buf_type", "buf_index_array"}},
      {"annotate_buffer_access", annotate_buffer_access, nothing,
       {"block", "buffer_index", "buf_type", "gen_new_ranges"}},

      {"cache_read", cache_read, one,
       {"block", "read_buffer_index", "storage_scope", {"consumer_blocks", Value()}}},
      {"cache_write", cache_write, one,
       {"block", "write_buffer_index", "storage_scope", {"consumer_blocks", Value()}}},
      {"cache_inplace", cache_inplace, list, {"block", "read_buffer_index", "storage_scope"}},
      {"cache_index", cache_index, list, {"block", "storage_scope", {"cse_thresh", 0}}},
      {"rolling_buffer", rolling_buffer, nothing, {"block", "write_buffer_index"}},
      {"read_at", read_at, one, {"loop", "block", "read_buffer_index", "storage_scope"}},
      {"write_at", write_at, one, {"loop", "block", "write_buffer_index", "storage_scope"}},

      {"compute_at", compute_at, nothing,
       {"block", "loop", {"preserve_unit_loops", false}, {"index", -1}}},
      {"reverse_compute_at", reverse_compute_at, nothing,
       {"block", "loop", {"preserve_unit_loops", false}, {"index", -1}}},
      {"compute_inline", compute_inline, nothing, {"block"}},
      {"reverse_compute_inline", reverse_compute_inline, nothing, {"block"}},
      {"fuse_reduction_epilogue", fuse_reduction_epilogue, nothing,
       {"reduction_block", "epilogue_block"}},

      {"decompose_reduction", decompose_reduction, one, {"block", "loop"}},

      {"annotate", annotate, nothing, {"block_or_loop", "ann_key", "ann_val"}},
      {"unannotate", unannotate, nothing, {"block_or_loop", "ann_key"}},

      {"sample_categorical", sample_categorical, one, {"candidates", "probs", decision}},
      {"sample_perfect_tile", sample_perfect_tile, list,
       {"loop", "n", {"max_innermost_factor", 16}, decision}},
      {"sample_partitioned_tile", sample_partitioned_tile, list,
       {"loop", "n", {"partition_pos", 0}, {"innerpart_factor", 1}, decision}},
      {"sample_compute_location", sample_compute_location, one, {"block", decision}},
      {"enter_postproc", change_nothing, nothing, {}},
  };
  // clang-format on
}

size_t parameter_named(const Primitive& primitive, const std::string& name) {
  std::string names;
  for (size_t at = 0; at < primitive.parameters.size(); ++at) {
    if (primitive.parameters[at].name == name) return at;
    names += fmt::format("{}{}", at > 0 ? ", " : "", primitive.parameters[at].name);
  }
  throw bad_argument("it has no parameter `{}`", name).with_help("its parameters are " + names);
}

}  // namespace

std::span<const Primitive> all_primitives() {
  static const std::vector<Primitive> table = make_table();
  return table;
}

const Primitive& find_primitive(std::string_view name) {
  if (name == "get_sblock") name = "get_block";
  for (const Primitive& primitive : all_primitives()) {
    if (primitive.name == name) return primitive;
  }
  throw bad_argument("there is no primitive `{}`", name).with_help("docs/reference/primitives.md lists them");
}

Value::List bind_arguments(const Primitive& primitive, Arguments arguments) {
  const std::vector<Parameter>& parameters = primitive.parameters;
  Value::List& positional = arguments.positional;
  if (!parameters.empty() && parameters[0].variadic && !positional.empty() &&
      positional[0].as<Value::List>() == nullptr) {
    positional = Value::List(1, Value(std::move(positional)));
  }
  if (positional.size() > parameters.size()) {
    throw bad_argument("it takes at most {} arguments, not {}", parameters.size(),
                       positional.size());
  }
  std::vector<std::optional<Value>> given(parameters.size());
  std::move(positional.begin(), positional.end(), given.begin());
  for (auto& [name, value] : arguments.named) {
    std::optional<Value>& slot = given[parameter_named(primitive, name)];
    if (slot) throw bad_argument("`{}` is given twice", name);
    slot = std::move(value);
  }
  Value::List values;
  values.reserve(parameters.size());
  for (size_t at = 0; at < parameters.size(); ++at) {
    std::optional<Value>& value = given[at];
    if (!value) value = parameters[at].fallback;
    if (!value) throw bad_argument("`{}` is missing", parameters[at].name);
    values.push_back(*std::move(value));
  }
  return values;
}

}  // namespace loopwright
