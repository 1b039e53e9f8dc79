// The methods that stand for primitives. Each passes its arguments to the declaration of the same
// name, which checks them. A primitive needs no method: Schedule::call() reaches any.

#include <fmt/core.h>

#include "schedule/legality/lookup.h"
#include "schedule/schedule.h"
#include "schedule/script/state.h"

namespace loopwright {
namespace {

template <class Handle>
Handle one(const Value& result) {
  return *result.as<Handle>();
}

std::array<BlockRef, 2> two_blocks(const Value& result) {
  const std::vector<BlockRef> blocks = result.items<BlockRef>();
  return {blocks[0], blocks[1]};
}

template <class Given>
Value to_value(const Given& given) {
  return given;
}
template <class Item>
Value to_value(const std::vector<Item>& items) {
  return Value::list(items);
}
template <class Item>
Value to_value(std::span<const Item> items) {
  return Value::list(items);
}
Value to_value(const std::optional<int>& number) { return number ? Value(*number) : Value(); }
Value to_value(const Scope& scope) { return scope.name(); }
Value to_value(Thread thread) { return std::string(to_string(thread)); }
Value to_value(BufferRef::Side side) {
  return std::string(side == BufferRef::Side::read    ? "read"
                     : side == BufferRef::Side::write ? "write"
                                                      : "implied");
}
Value to_value(DType type) { return std::string(to_string(type)); }
Value to_value(const Expr& value) { return value.defined() ? IndexMap({}, {value}) : Value(); }

template <class Given>
Value or_none(const Given& given) {
  return given.empty() ? Value() : to_value(given);
}

template <class... Given>
Value step(ScheduleState& state, std::string_view primitive, const Given&... given) {
  Arguments arguments;
  (arguments.positional.push_back(to_value(given)), ...);
  return state.apply(primitive, std::move(arguments));
}

}  // namespace

Value Schedule::call(std::string_view primitive, Value::List positional,
                     std::vector<std::pair<std::string, Value>> named) {
  return state_->apply(primitive, {std::move(positional), std::move(named)});
}

std::vector<LoopRef> Schedule::counted_loops(const BlockRef& block, size_t count) {
  const Path path = state_->path_to(block);
  size_t found = 0;
  for (size_t at = path.size() - 1; at > 0 && path[at - 1].kind() != StmtKind::block; --at) {
    found += path[at - 1].kind() == StmtKind::loop ? 1 : 0;
  }
  if (found != count) {
    throw bad_argument("loops<{}>: block \"{}\" has {} loops", count, block_at(path).name, found);
  }
  return get_loops(block);
}

void Schedule::work_on(const std::string& func_name) { step(*state_, "work_on", func_name); }

BlockRef Schedule::get_block(const std::string& name, const std::string& func_name) {
  return one<BlockRef>(step(*state_, "get_block", name, or_none(func_name)));
}

std::vector<LoopRef> Schedule::get_loops(const BlockRef& block) {
  return step(*state_, "get_loops", block).items<LoopRef>();
}

std::vector<BlockRef> Schedule::get_child_blocks(const StmtRef& block_or_loop) {
  return step(*state_, "get_child_blocks", block_or_loop).items<BlockRef>();
}

std::vector<LoopRef> Schedule::get_child_loops(const StmtRef& block_or_loop) {
  return step(*state_, "get_child_loops", block_or_loop).items<LoopRef>();
}

std::vector<BlockRef> Schedule::get_producers(const BlockRef& block) {
  return step(*state_, "get_producers", block).items<BlockRef>();
}

std::vector<BlockRef> Schedule::get_consumers(const BlockRef& block) {
  return step(*state_, "get_consumers", block).items<BlockRef>();
}

std::vector<BlockRef> Schedule::get_output_blocks(const BlockRef& scope_block) {
  return step(*state_, "get_output_blocks", scope_block).items<BlockRef>();
}

std::vector<LoopRef> Schedule::split(const LoopRef& loop, std::span<const Factor> factors,
                                     bool preserve_unit_iters, bool disable_predication) {
  return step(*state_, "split", loop, factors, preserve_unit_iters, disable_predication)
      .items<LoopRef>();
}

std::vector<LoopRef> Schedule::split(const LoopRef& loop, std::span<const Sample> factors,
                                     bool preserve_unit_iters, bool disable_predication) {
  return step(*state_, "split", loop, factors, preserve_unit_iters, disable_predication)
      .items<LoopRef>();
}

LoopRef Schedule::fuse(const std::vector<LoopRef>& loops, bool preserve_unit_iters) {
  return one<LoopRef>(step(*state_, "fuse", loops, preserve_unit_iters));
}

void Schedule::reorder(const std::vector<LoopRef>& ordered_loops) {
  step(*state_, "reorder", ordered_loops);
}

LoopRef Schedule::merge(const std::vector<LoopRef>& loops) {
  return one<LoopRef>(step(*state_, "merge", loops));
}

std::vector<LoopRef> Schedule::loop_partition(const LoopRef& loop,
                                              const std::vector<Factor>& factors,
                                              bool preserve_unit_iters) {
  return step(*state_, "loop_partition", loop, factors, preserve_unit_iters).items<LoopRef>();
}

std::vector<BlockRef> Schedule::distribute(const LoopRef& loop) {
  return step(*state_, "distribute", loop).items<BlockRef>();
}

LoopRef Schedule::add_unit_loop(const StmtRef& block_or_loop) {
  return one<LoopRef>(step(*state_, "add_unit_loop", block_or_loop));
}

void Schedule::reorder_block_iter_var(const BlockRef& block, const std::vector<int>& new_order) {
  step(*state_, "reorder_block_iter_var", block, new_order);
}

void Schedule::parallel(const LoopRef& loop) { step(*state_, "parallel", loop); }

void Schedule::vectorize(const LoopRef& loop) { step(*state_, "vectorize", loop); }

void Schedule::unroll(const LoopRef& loop) { step(*state_, "unroll", loop); }

void Schedule::software_pipeline(const LoopRef& loop, int stages) {
  step(*state_, "software_pipeline", loop, stages);
}

void Schedule::persist(const LoopRef& loop, int blocks) { step(*state_, "persist", loop, blocks); }

void Schedule::specialize_warps(const LoopRef& loop) { step(*state_, "specialize_warps", loop); }

void Schedule::cluster(const LoopRef& loop, int blocks) { step(*state_, "cluster", loop, blocks); }

void Schedule::bind(const LoopRef& loop, Thread thread_axis) {
  step(*state_, "bind", loop, thread_axis);
}

BlockRef Schedule::cache_read(const BlockRef& block, const BufferRef& read_buffer_index,
                              const Scope& storage_scope,
                              const std::vector<BlockRef>& consumer_blocks) {
  return one<BlockRef>(step(*state_, "cache_read", block, read_buffer_index, storage_scope,
                            or_none(consumer_blocks)));
}

BlockRef Schedule::cache_write(const BlockRef& block, const BufferRef& write_buffer_index,
                               const Scope& storage_scope,
                               const std::vector<BlockRef>& consumer_blocks) {
  return one<BlockRef>(step(*state_, "cache_write", block, write_buffer_index, storage_scope,
                            or_none(consumer_blocks)));
}

BlockRef Schedule::reindex_cache_read(const BlockRef& block, const BufferRef& read_buffer_index,
                                      const Scope& storage_scope, const IndexMap& index_map) {
  return one<BlockRef>(
      step(*state_, "reindex_cache_read", block, read_buffer_index, storage_scope, index_map));
}

BlockRef Schedule::reindex_cache_write(const BlockRef& block, const BufferRef& write_buffer_index,
                                       const Scope& storage_scope, const IndexMap& index_map) {
  return one<BlockRef>(
      step(*state_, "reindex_cache_write", block, write_buffer_index, storage_scope, index_map));
}

BlockRef Schedule::reindex(const BlockRef& block, const BufferRef& buffer) {
  return one<BlockRef>(step(*state_, "reindex", block, buffer));
}

std::vector<BlockRef> Schedule::cache_inplace(const BlockRef& block,
                                              const BufferRef& read_buffer_index,
                                              const Scope& storage_scope) {
  return step(*state_, "cache_inplace", block, read_buffer_index, storage_scope).items<BlockRef>();
}

std::vector<BlockRef> Schedule::cache_index(const BlockRef& block, const Scope& storage_scope,
                                            int cse_thresh) {
  return step(*state_, "cache_index", block, storage_scope, cse_thresh).items<BlockRef>();
}

BlockRef Schedule::cache_value(const BlockRef& block, const std::vector<int64_t>& position,
                               const Scope& storage_scope, std::optional<DType> dtype) {
  return one<BlockRef>(step(*state_, "cache_value", block, position, storage_scope,
                            dtype ? to_value(*dtype) : Value()));
}

BlockRef Schedule::read_at(const LoopRef& loop, const BlockRef& block,
                           const BufferRef& read_buffer_index, const Scope& storage_scope) {
  return one<BlockRef>(step(*state_, "read_at", loop, block, read_buffer_index, storage_scope));
}

BlockRef Schedule::write_at(const LoopRef& loop, const BlockRef& block,
                            const BufferRef& write_buffer_index, const Scope& storage_scope) {
  return one<BlockRef>(step(*state_, "write_at", loop, block, write_buffer_index, storage_scope));
}

void Schedule::rolling_buffer(const BlockRef& block, const BufferRef& write_buffer_index,
                              const std::optional<LoopRef>& loop) {
  step(*state_, "rolling_buffer", block, write_buffer_index, loop ? Value(*loop) : Value());
}

void Schedule::compute_at(const BlockRef& block, const LoopRef& loop, bool preserve_unit_loops,
                          int index) {
  step(*state_, "compute_at", block, loop, preserve_unit_loops, index);
}

void Schedule::reverse_compute_at(const BlockRef& block, const LoopRef& loop,
                                  bool preserve_unit_loops, int index) {
  step(*state_, "reverse_compute_at", block, loop, preserve_unit_loops, index);
}

void Schedule::compute_inline(const BlockRef& block) { step(*state_, "compute_inline", block); }

void Schedule::reverse_compute_inline(const BlockRef& block) {
  step(*state_, "reverse_compute_inline", block);
}

void Schedule::fuse_reduction_epilogue(const BlockRef& reduction_block,
                                       const BlockRef& epilogue_block) {
  step(*state_, "fuse_reduction_epilogue", reduction_block, epilogue_block);
}

BlockRef Schedule::decompose_reduction(const BlockRef& block, const LoopRef& loop) {
  return one<BlockRef>(step(*state_, "decompose_reduction", block, loop));
}

void Schedule::compose_reduction(const BlockRef& init_block, const BlockRef& update_block) {
  step(*state_, "compose_reduction", init_block, update_block);
}

void Schedule::expand_reduction(const BlockRef& block) { step(*state_, "expand_reduction", block); }

BlockRef Schedule::rfactor(const LoopRef& loop, int factor_axis) {
  return one<BlockRef>(step(*state_, "rfactor", loop, factor_axis));
}

std::array<BlockRef, 2> Schedule::scan(const LoopRef& loop, int64_t chunk) {
  return two_blocks(step(*state_, "scan", loop, chunk));
}

void Schedule::atomic(const BlockRef& block) { step(*state_, "atomic", block); }

std::array<BlockRef, 2> Schedule::privatize(const LoopRef& loop, const Scope& storage_scope) {
  return two_blocks(step(*state_, "privatize", loop, storage_scope));
}

std::array<BlockRef, 2> Schedule::keep_last_writes(const BlockRef& block) {
  return two_blocks(step(*state_, "keep_last_writes", block));
}

std::vector<LoopRef> Schedule::fuse_reductions(const BlockRef& block,
                                               const std::vector<BlockRef>& earlier,
                                               const std::vector<Factor>& tile, int64_t parts,
                                               bool skip) {
  return step(*state_, "fuse_reductions", block, earlier, tile, parts, skip).items<LoopRef>();
}

void Schedule::transform_layout(const BlockRef& block, const BufferRef& buffer,
                                const IndexMap& index_map, const Expr& pad_value,
                                bool assume_injective_transform) {
  step(*state_, "transform_layout", block, buffer, index_map, pad_value,
       assume_injective_transform);
}

void Schedule::transform_layout(const BlockRef& block, const BufferRef& buffer,
                                const IndexMap& index_map, const IndexMap& pad_value,
                                bool assume_injective_transform) {
  step(*state_, "transform_layout", block, buffer, index_map, pad_value,
       assume_injective_transform);
}

void Schedule::transform_block_layout(const BlockRef& block, const IndexMap& index_map) {
  step(*state_, "transform_block_layout", block, index_map);
}

void Schedule::storage_align(const BlockRef& block, const BufferRef& buffer_index, int axis,
                             int64_t factor, int64_t offset) {
  step(*state_, "storage_align", block, buffer_index, axis, factor, offset);
}

void Schedule::swizzle(const BlockRef& block, const BufferRef& buffer_index, int bits, int base,
                       int shift) {
  step(*state_, "swizzle", block, buffer_index, bits, base, shift);
}

void Schedule::set_scope(const BlockRef& block, const BufferRef& buffer_index,
                         const Scope& storage_scope) {
  step(*state_, "set_scope", block, buffer_index, storage_scope);
}

BlockRef Schedule::decompose_padding(const BlockRef& block, const LoopRef& loop) {
  return one<BlockRef>(step(*state_, "decompose_padding", block, loop));
}

void Schedule::pad_einsum(const BlockRef& block, const std::vector<int64_t>& padding) {
  step(*state_, "pad_einsum", block, padding);
}

BlockRef Schedule::blockize(const LoopRef& target, bool preserve_unit_iters) {
  return one<BlockRef>(step(*state_, "blockize", target, preserve_unit_iters));
}

BlockRef Schedule::blockize(const std::vector<BlockRef>& target, bool preserve_unit_iters) {
  return one<BlockRef>(step(*state_, "blockize", target, preserve_unit_iters));
}

std::array<BlockRef, 2> Schedule::version(const std::vector<BlockRef>& blocks,
                                          const Expr& condition) {
  const auto versions = step(*state_, "version", blocks, condition).items<BlockRef>();
  return {versions[0], versions[1]};
}

void Schedule::tensorize(const StmtRef& block_or_loop, const std::string& tensor_intrin,
                         bool preserve_unit_iters) {
  step(*state_, "tensorize", block_or_loop, tensor_intrin, preserve_unit_iters);
}

void Schedule::annotate(const StmtRef& block_or_loop, const std::string& ann_key,
                        const Attribute& ann_val) {
  step(*state_, "annotate", block_or_loop, ann_key, ann_val);
}

void Schedule::annotate(const StmtRef& block_or_loop, const std::string& ann_key,
                        const Sample& ann_val) {
  step(*state_, "annotate", block_or_loop, ann_key, ann_val);
}

void Schedule::unannotate(const StmtRef& block_or_loop, const std::string& ann_key) {
  step(*state_, "unannotate", block_or_loop, ann_key);
}

Sample Schedule::sample_categorical(const std::vector<int64_t>& candidates,
                                    const std::vector<double>& probs, std::optional<int> decision) {
  return one<Sample>(step(*state_, "sample_categorical", candidates, probs, decision));
}

std::vector<Sample> Schedule::sample_perfect_tile(const LoopRef& loop, int n,
                                                  int64_t max_innermost_factor,
                                                  const std::vector<int64_t>& decision) {
  return step(*state_, "sample_perfect_tile", loop, n, max_innermost_factor, or_none(decision))
      .items<Sample>();
}

std::vector<Sample> Schedule::sample_partitioned_tile(const LoopRef& loop, int n, int partition_pos,
                                                      int64_t innerpart_factor,
                                                      const std::vector<int64_t>& decision) {
  return step(*state_, "sample_partitioned_tile", loop, n, partition_pos, innerpart_factor,
              or_none(decision))
      .items<Sample>();
}

LoopRef Schedule::sample_compute_location(const BlockRef& block, std::optional<int> decision) {
  return one<LoopRef>(step(*state_, "sample_compute_location", block, decision));
}

void Schedule::enter_postproc() { step(*state_, "enter_postproc"); }

void Schedule::unsafe_set_dtype(const BlockRef& block, const BufferRef& buffer_index, DType dtype) {
  step(*state_, "unsafe_set_dtype", block, buffer_index, dtype);
}

void Schedule::unsafe_hide_buffer_access(const BlockRef& block, BufferRef::Side buf_type,
                                         const std::vector<int>& buf_index_array) {
  step(*state_, "unsafe_hide_buffer_access", block, buf_type, buf_index_array);
}

void Schedule::annotate_buffer_access(const BlockRef& block, int buffer_index,
                                      BufferRef::Side buf_type, const IndexMap& gen_new_ranges) {
  step(*state_, "annotate_buffer_access", block, buffer_index, buf_type, gen_new_ranges);
}

}  // namespace loopwright
