#pragma once

#include "schedule/script/call.h"

// The functions of the table's rows. They are defined in schedule/primitives/.

namespace loopwright::primitives {

void get_block(Call& call);
void get_loops(Call& call);
void get_child_blocks(Call& call);
void get_child_loops(Call& call);
void get_producers(Call& call);
void get_consumers(Call& call);
void get_output_blocks(Call& call);

void split(Call& call);
void fuse(Call& call);
void reorder(Call& call);
void merge(Call& call);
void loop_partition(Call& call);
void add_unit_loop(Call& call);
void reorder_block_iter_var(Call& call);

void parallel(Call& call);
void vectorize(Call& call);
void unroll(Call& call);
void software_pipeline(Call& call);
void bind(Call& call);

void cache_read(Call& call);
void cache_write(Call& call);
void reindex_cache_read(Call& call);
void reindex_cache_write(Call& call);
void reindex(Call& call);
void cache_inplace(Call& call);
void cache_index(Call& call);
void read_at(Call& call);
void write_at(Call& call);
void rolling_buffer(Call& call);

void compute_at(Call& call);
void reverse_compute_at(Call& call);
void compute_inline(Call& call);
void reverse_compute_inline(Call& call);
void fuse_reduction_epilogue(Call& call);

void decompose_reduction(Call& call);
void rfactor(Call& call);

void transform_layout(Call& call);
void transform_block_layout(Call& call);
void storage_align(Call& call);
void swizzle(Call& call);
void set_scope(Call& call);
void decompose_padding(Call& call);
void pad_einsum(Call& call);

void blockize(Call& call);
void tensorize(Call& call);
void version(Call& call);

void annotate(Call& call);
void unannotate(Call& call);

void sample_categorical(Call& call);
void sample_perfect_tile(Call& call);
void sample_partitioned_tile(Call& call);
void sample_compute_location(Call& call);

void unsafe_set_dtype(Call& call);
void unsafe_hide_buffer_access(Call& call);
void annotate_buffer_access(Call& call);

}  // namespace loopwright::primitives
