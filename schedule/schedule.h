#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "../ir/function.h"
#include "../runtime/callback.h"
#include "handles.h"
#include "index_map.h"
#include "tensor_intrinsic.h"
#include "trace.h"
#include "value.h"

namespace loopwright {

/// A function, and the steps that have reshaped it. A step is proved to keep the function's result
/// or is refused; a step that throws leaves the schedule as it was. docs/reference/primitives.md
/// has the full contract of each primitive. Copies are independent, and each serves one thread at a
/// time.
class Schedule {
 public:
  /// `seed` drives the sampling primitives.
  explicit Schedule(Function function, uint64_t seed = 0);
  explicit Schedule(Module module, uint64_t seed = 0);
  Schedule(const Schedule& other);
  Schedule(Schedule&& other) noexcept;
  Schedule& operator=(Schedule other) noexcept;
  ~Schedule();

  /// The function as it is now: the one given to work_on(), else that of find_function(), else the
  /// first. Its calls hold their callees as they are now. Ask again after a step.
  const Function& function() const&;
  Function function() && { return function(); }
  const Module& module() const&;
  Module module() && { return module(); }
  /// The unscheduled function, with the signature that function() has now: where a step changed a
  /// parameter's layout, it converts on the way in and out. The two give the same results.
  Function reference() const;

  const Trace& trace() const&;
  Trace trace() && { return trace(); }
  /// Takes all the steps that `steps` applies to this schedule, or on an error none. Parallel,
  /// vectorized and bound loops are checked once, at the end, and not after each step.
  void together(Callback<void()> steps);
  /// For a schedule that a GPU is to run as it stands. If a value in `local` or `shared` is left to
  /// a reader that no loop binds as its writer is bound, throws the refusal of the step that did
  /// it.
  void check_finished() const;
  /// Replays a trace: all of it, or on an error none.
  void apply(const Trace& trace);
  /// The same for the text of a schedule file or of a JSON trace. `file` names it in errors.
  void apply_text(std::string_view text, const std::string& file = "<schedule>");
  /// The same for a file; "-" is standard input.
  void apply_file(const std::string& path);
  /// Each step that changed the program, followed by the change as a diff.
  std::string describe_steps(bool colour = false) const;

  /// Lets `tensorize` find an intrinsic by `name`, in this schedule and its copies.
  void add_tensor_intrinsic(const std::string& name, TensorIntrinsic intrinsic);
  void add_tensor_intrinsics(const TensorIntrinsics& intrinsics);

  Schedule copy() const { return *this; }
  void seed(uint64_t seed);
  /// Chooses the function of the module in which later steps look for blocks by name.
  void work_on(const std::string& func_name);

  /// Takes a step of any primitive in the table of primitive.h, with arguments as a schedule file
  /// would give them: `s.call("split", {i}, {{"factors", Value::List{4, 8}}})`.
  Value call(std::string_view primitive, Value::List positional = {},
             std::vector<std::pair<std::string, Value>> named = {});

  // Queries.

  /// The one block of that name.
  BlockRef get_block(const std::string& name, const std::string& func_name = {});
  /// The loops between the block and the block around it, outermost first.
  std::vector<LoopRef> get_loops(const BlockRef& block);
  /// get_loops(), for structured bindings. Throws unless there are N.
  template <size_t N>
  std::array<LoopRef, N> loops(const BlockRef& block) {
    return to_array<N>(counted_loops(block, N));
  }
  /// The outermost blocks, or loops, inside a loop or a block.
  std::vector<BlockRef> get_child_blocks(const StmtRef& block_or_loop);
  std::vector<LoopRef> get_child_loops(const StmtRef& block_or_loop);
  /// The earlier blocks of its scope that write what it reads; the later that read what it writes.
  std::vector<BlockRef> get_producers(const BlockRef& block);
  std::vector<BlockRef> get_consumers(const BlockRef& block);
  /// The child blocks that write a buffer which outlives the scope.
  std::vector<BlockRef> get_output_blocks(const BlockRef& scope_block = "root");
  /// What a handle stands for now. It does not change with later steps, and is not traced.
  For get(const LoopRef& loop) const;
  Block get(const BlockRef& block) const;

  // Loops.

  /// Makes nested loops with those extents, and guards what they run past the old one's end.
  /// `disable_predication` makes it a fact about the sizes that they run no further.
  std::vector<LoopRef> split(const LoopRef& loop, std::span<const Factor> factors,
                             bool preserve_unit_iters = true, bool disable_predication = false);
  std::vector<LoopRef> split(const LoopRef& loop, std::span<const Sample> factors,
                             bool preserve_unit_iters = true, bool disable_predication = false);
  /// As in `auto [a, b, c] = s.split(i, {kRest, 4, 16})`.
  template <size_t N>
  std::array<LoopRef, N> split(const LoopRef& loop, const Factor (&factors)[N],
                               bool preserve_unit_iters = true, bool disable_predication = false) {
    return to_array<N>(
        split(loop, std::span<const Factor>(factors), preserve_unit_iters, disable_predication));
  }
  /// Splits in two, with `inner` iterations in the inner loop.
  std::array<LoopRef, 2> split(const LoopRef& loop, const Factor& inner) {
    return split(loop, {kRest, inner});
  }
  /// Makes one loop of perfectly nested ones.
  LoopRef fuse(const std::vector<LoopRef>& loops, bool preserve_unit_iters = true);
  template <std::same_as<LoopRef>... Loops>
  LoopRef fuse(const Loops&... loops) {
    return fuse(std::vector<LoopRef>{loops...});
  }
  /// Puts loops of one nest in this order, in the places that they hold between them.
  void reorder(const std::vector<LoopRef>& ordered_loops);
  template <std::same_as<LoopRef>... Loops>
  void reorder(const Loops&... ordered_loops) {
    reorder(std::vector<LoopRef>{ordered_loops...});
  }
  /// Makes one loop of loops that follow each other and have one range.
  LoopRef merge(const std::vector<LoopRef>& loops);
  /// Cuts a loop into consecutive loops with those extents, and one more for what is left.
  std::vector<LoopRef> loop_partition(const LoopRef& loop, const std::vector<Factor>& factors,
                                      bool preserve_unit_iters = true);
  /// Gives each statement of a nest a block, in a perfect nest of its own.
  std::vector<BlockRef> distribute(const LoopRef& loop);
  /// Wraps a loop or a block in a loop of one iteration.
  LoopRef add_unit_loop(const StmtRef& block_or_loop);
  /// Permutes a block's iterators, which changes the order of the loops that later steps make.
  void reorder_block_iter_var(const BlockRef& block, const std::vector<int>& new_order);

  /// Say how a loop runs. All but unroll need its iterations to be independent; vectorize and a
  /// threadIdx axis also take a reduction.
  void parallel(const LoopRef& loop);
  void vectorize(const LoopRef& loop);
  void unroll(const LoopRef& loop);
  void bind(const LoopRef& loop, Thread thread_axis);
  /// On a GPU, has the fetches into shared memory that the loop starts with run `stages - 1`
  /// iterations ahead, into that many further copies of their buffers.
  void software_pipeline(const LoopRef& loop, int stages);
  /// Starts no more than `blocks` thread blocks, which take the kernel's tiles in turn.
  void persist(const LoopRef& loop, int blocks);
  /// Has a further warp make the TMA copies of the kernel.
  void specialize_warps(const LoopRef& loop);
  /// Has `blocks` neighbours along blockIdx.x share the TMA copies that they have in common.
  void cluster(const LoopRef& loop, int blocks);

  // Caches. Each returns the block that copies.

  /// Has the readers of a buffer, or only `consumer_blocks`, read a copy of it.
  BlockRef cache_read(const BlockRef& block, const BufferRef& read_buffer_index,
                      const Scope& storage_scope,
                      const std::vector<BlockRef>& consumer_blocks = {});
  /// Has the block write a cache, which is then copied out. `consumer_blocks` read the cache.
  BlockRef cache_write(const BlockRef& block, const BufferRef& write_buffer_index,
                       const Scope& storage_scope,
                       const std::vector<BlockRef>& consumer_blocks = {});
  /// Caches for one block, laid out by a map of its iterators.
  BlockRef reindex_cache_read(const BlockRef& block, const BufferRef& read_buffer_index,
                              const Scope& storage_scope, const IndexMap& index_map);
  BlockRef reindex_cache_write(const BlockRef& block, const BufferRef& write_buffer_index,
                               const Scope& storage_scope, const IndexMap& index_map);
  /// A cache that the block indexes by its bare iterators.
  BlockRef reindex(const BlockRef& block, const BufferRef& buffer);
  /// Caches a buffer that the block both reads and writes; returns the copies in and out.
  std::vector<BlockRef> cache_inplace(const BlockRef& block, const BufferRef& read_buffer_index,
                                      const Scope& storage_scope);
  /// Computes index expressions that occur at least `cse_thresh` times ahead, into tables.
  std::vector<BlockRef> cache_index(const BlockRef& block, const Scope& storage_scope,
                                    int cse_thresh = 0);
  /// Computes a subexpression ahead, once for each point of the iterators that it uses. `position`
  /// is that of a statement in the block's body, and then of an operand at each level.
  BlockRef cache_value(const BlockRef& block, const std::vector<int64_t>& position,
                       const Scope& storage_scope = "global", std::optional<DType> dtype = {});
  /// Caches what one iteration of `loop` reads or writes.
  BlockRef read_at(const LoopRef& loop, const BlockRef& block, const BufferRef& read_buffer_index,
                   const Scope& storage_scope);
  BlockRef write_at(const LoopRef& loop, const BlockRef& block, const BufferRef& write_buffer_index,
                    const Scope& storage_scope);
  /// Keeps the overlap of consecutive tiles in a circular buffer, and computes it only once.
  void rolling_buffer(const BlockRef& block, const BufferRef& write_buffer_index,
                      const std::optional<LoopRef>& loop = {});

  // Placement.

  /// Moves a producer into a loop of its consumers, to compute what each iteration reads. `index`
  /// is its place in the loop's body: -1 as late as possible, -2 as early.
  void compute_at(const BlockRef& block, const LoopRef& loop, bool preserve_unit_loops = false,
                  int index = -1);
  /// Moves a consumer into a loop of its producer, to use what each iteration writes.
  void reverse_compute_at(const BlockRef& block, const LoopRef& loop,
                          bool preserve_unit_loops = false, int index = -1);
  /// An index in the place of `preserve_unit_loops` would be taken for a bool.
  void compute_at(const BlockRef&, const LoopRef&, int) = delete;
  void reverse_compute_at(const BlockRef&, const LoopRef&, int) = delete;
  /// Replaces each read of what the block writes by the expression that computes it.
  void compute_inline(const BlockRef& block);
  /// Has the block's only producer compute the block's result directly.
  void reverse_compute_inline(const BlockRef& block);
  /// Folds an elementwise consumer into the reduction that feeds it.
  void fuse_reduction_epilogue(const BlockRef& reduction_block, const BlockRef& epilogue_block);

  // Reductions.

  /// Moves the block's init to a block of its own before `loop`, and returns that block.
  BlockRef decompose_reduction(const BlockRef& block, const LoopRef& loop);
  /// Makes a block the init of a later one, which updates its elements.
  void compose_reduction(const BlockRef& init_block, const BlockRef& update_block);
  /// Writes a short reduction out as one expression.
  void expand_reduction(const BlockRef& block);
  /// Keeps one partial result for each iteration of `loop`; returns the block that computes them.
  BlockRef rfactor(const LoopRef& loop, int factor_axis);
  /// Takes a reduction in one pass with those of `earlier` that it depends on, in tiles of those
  /// sizes. Returns the loops over the tiles, with one over the parts before the last if there are
  /// several.
  std::vector<LoopRef> fuse_reductions(const BlockRef& block, const std::vector<BlockRef>& earlier,
                                       const std::vector<Factor>& tile, int64_t parts = 1,
                                       bool skip = true);
  /// Cuts a running sum into chunks that can run at once. Returns the block that sums each chunk,
  /// and the one that finds what each starts from.
  std::array<BlockRef, 2> scan(const LoopRef& loop, int64_t chunk);

  // Scatters.

  /// Makes the block's updates atomic, so that threads may share its loops.
  void atomic(const BlockRef& block);
  /// Has each iteration of `loop` update a copy of its own. Returns the block that clears the copy,
  /// and the one that adds it to the buffer.
  std::array<BlockRef, 2> privatize(const LoopRef& loop, const Scope& storage_scope = "global");
  /// Keeps only the last of the writes to each element, which makes the block's store unique.
  /// Returns the block that clears the table of last writers, and the one that fills it.
  std::array<BlockRef, 2> keep_last_writes(const BlockRef& block);

  // Layout.

  /// Moves each element of a buffer to the indices that the map gives. `pad_value` fills the
  /// elements that nothing maps to.
  void transform_layout(const BlockRef& block, const BufferRef& buffer, const IndexMap& index_map,
                        const Expr& pad_value = {}, bool assume_injective_transform = false);
  void transform_layout(const BlockRef& block, const BufferRef& buffer, const IndexMap& index_map,
                        const IndexMap& pad_value, bool assume_injective_transform = false);
  /// Replaces a block's iterators, and its loops, by a map of them.
  void transform_block_layout(const BlockRef& block, const IndexMap& index_map);
  /// Asks that the stride of `axis` of a written buffer be `offset` modulo `factor`.
  void storage_align(const BlockRef& block, const BufferRef& buffer_index, int axis, int64_t factor,
                     int64_t offset);
  /// Permutes the storage of a written temporary, as Swizzle describes, to spread it over banks.
  void swizzle(const BlockRef& block, const BufferRef& buffer_index, int bits, int base, int shift);
  /// Moves a temporary that the block writes to another scope.
  void set_scope(const BlockRef& block, const BufferRef& buffer_index, const Scope& storage_scope);
  /// Splits a padding block into a fill, which it returns, and a copy of the interior.
  BlockRef decompose_padding(const BlockRef& block, const LoopRef& loop);
  /// Pads each iterator of a contraction to a multiple of `padding`.
  void pad_einsum(const BlockRef& block, const std::vector<int64_t>& padding);

  // Tensorization.

  /// Wraps a loop, or consecutive blocks, in a block.
  BlockRef blockize(const LoopRef& target, bool preserve_unit_iters = true);
  BlockRef blockize(const std::vector<BlockRef>& target, bool preserve_unit_iters = true);
  /// Replaces code that matches an intrinsic's description by its implementation.
  /// "mma_sync", "ldmatrix" and "mma_fill" are built in; see docs/guides/gpu-kernels.md.
  void tensorize(const StmtRef& block_or_loop, const std::string& tensor_intrin,
                 bool preserve_unit_iters = true);

  // Versions.

  /// Keeps two copies of the code from the first to the last of `blocks`, to be scheduled apart. A
  /// call runs the first if `condition`, which is on its sizes, holds. Returns a block around each.
  /// Handles follow the first copy, and the names of the second's blocks end in "_else".
  std::array<BlockRef, 2> version(const std::vector<BlockRef>& blocks, const Expr& condition);

  // Annotations, which the library carries and never reads.

  void annotate(const StmtRef& block_or_loop, const std::string& ann_key, const Attribute& ann_val);
  void annotate(const StmtRef& block_or_loop, const std::string& ann_key, const Sample& ann_val);
  void unannotate(const StmtRef& block_or_loop, const std::string& ann_key);

  // Sampling. A `decision` takes the place of the random choice.

  /// One of `candidates`; the decision is its position.
  Sample sample_categorical(const std::vector<int64_t>& candidates,
                            const std::vector<double>& probs, std::optional<int> decision = {});
  /// `n` factors whose product is the loop's extent.
  std::vector<Sample> sample_perfect_tile(const LoopRef& loop, int n,
                                          int64_t max_innermost_factor = 16,
                                          const std::vector<int64_t>& decision = {});
  /// The same, where the factors from `partition_pos` on multiply to a multiple of
  /// `innerpart_factor`.
  std::vector<Sample> sample_partitioned_tile(const LoopRef& loop, int n, int partition_pos = 0,
                                              int64_t innerpart_factor = 1,
                                              const std::vector<int64_t>& decision = {});
  /// A place for compute_at: -2 inlined, -1 where it is, or the position of a consumer's loop.
  LoopRef sample_compute_location(const BlockRef& block, std::optional<int> decision = {});
  /// Marks in the trace where a tuner's own steps end. It changes nothing.
  void enter_postproc();

  // These are taken on trust, and may change the result.

  /// Stores a temporary that the block writes in another type.
  void unsafe_set_dtype(const BlockRef& block, const BufferRef& buffer_index, DType dtype);
  /// Hides some of the block's read or write regions from the analyses.
  void unsafe_hide_buffer_access(const BlockRef& block, BufferRef::Side buf_type,
                                 const std::vector<int>& buf_index_array);
  /// Declares a read or write region. The map takes the block's iterators, and gives the start
  /// and the end (exclusive) of each dimension in turn.
  void annotate_buffer_access(const BlockRef& block, int buffer_index, BufferRef::Side buf_type,
                              const IndexMap& gen_new_ranges);

 private:
  std::vector<LoopRef> counted_loops(const BlockRef& block, size_t count);

  template <size_t N>
  static std::array<LoopRef, N> to_array(const std::vector<LoopRef>& loops) {
    std::array<LoopRef, N> result;
    std::copy_n(loops.begin(), N, result.begin());
    return result;
  }

  friend ScheduleState& state_of(const Schedule& schedule);

  std::unique_ptr<ScheduleState> state_;
};

}  // namespace loopwright
