// The steps that take a block at its word for the regions that it touches.

#include <algorithm>

#include "arith/region.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/mapped_box.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// The inferred regions, in the order of `buffers`, which is how steps number them.
std::vector<Region> in_order(std::vector<Region> regions, const std::vector<Buffer>& buffers,
                             const Views& views) {
  const auto place = [&](const Region& region) {
    return std::find_if(buffers.begin(), buffers.end(),
                        [&](const Buffer& buffer) { return views.owner(buffer) == region.buffer; });
  };
  std::stable_sort(regions.begin(), regions.end(),
                   [&](const Region& a, const Region& b) { return place(a) < place(b); });
  return regions;
}

/// The block, taken at its word for the regions that it touches now.
Block trusted_block(const Function& function, const Path& path) {
  if (path.size() == 1) throw bad_argument("the root block declares no regions");
  Block block = block_at(path);
  const Views views(function.root);
  BlockRegions inferred = infer_regions(function, block.id);
  if (!block.reads) block.reads = in_order(inferred.reads, read_buffers(path.back()), views);
  if (!block.writes) block.writes = in_order(inferred.writes, written_buffers(path.back()), views);
  block.trusted = true;
  return block;
}

std::vector<Region>& chosen_regions(const Call& call, Block& block) {
  const std::string& side = call.text("buf_type");
  if (side != "read" && side != "write") {
    throw bad_argument(R"(`buf_type` must be "read" or "write", not "{}")", side);
  }
  return side == "read" ? *block.reads : *block.writes;
}

size_t checked_position(const std::vector<Region>& regions, int64_t position) {
  if (position < 0 || position >= static_cast<int64_t>(regions.size())) {
    throw bad_argument("there is no region {}: the block has {} on that side", position,
                       regions.size());
  }
  return position;
}

void unsafe_hide_buffer_access(Call& call) {
  const Path path = call.block("block");
  Block block = trusted_block(call.function, path);
  std::vector<Region>& regions = chosen_regions(call, block);
  for (const int64_t position : call.integers("buf_index_array")) {
    regions[checked_position(regions, position)].buffer = {};
  }
  std::erase_if(regions, [](const Region& region) { return !region.buffer.defined(); });
  call.replace(path, {path.back().with(std::move(block))});
}

void annotate_buffer_access(Call& call) {
  const Path path = call.block("block");
  Block block = trusted_block(call.function, path);
  std::vector<Region>& regions = chosen_regions(call, block);
  Region& region = regions[checked_position(regions, call.integer("buffer_index"))];
  std::vector<Expr> iterators;
  for (const BlockIter& iter : block.iters) iterators.push_back(iter.var);
  const std::vector<Expr> ends =
      as_layout(call.index_map("gen_new_ranges"), iterators.size()).apply(iterators);
  const size_t rank = region.ranges.size();
  if (ends.size() != rank && ends.size() != 2 * rank) {
    throw bad_argument("the map must give a start and an end for each of the {} dimensions of {}",
                       rank, region.buffer.name());
  }
  Analyzer analyzer(call.function);
  for (size_t at = 0; at < rank; ++at) {
    region.ranges[at] =
        ends.size() == rank
            ? Range{ends[at], 1}
            : Range{ends[2 * at], analyzer.simplify(ends[2 * at + 1] - ends[2 * at])};
  }
  call.replace(path, {path.back().with(std::move(block))});
}

}  // namespace

std::vector<Primitive> declared_in_trusted_regions() {
  using enum ValueKind;
  return {
      {.name = "unsafe_hide_buffer_access",
       .summary = "Hides some of a block's regions from the analyses, on trust.",
       .parameters = {{"block", block}, {"buf_type", text}, {"buf_index_array", integers}},
       .run = unsafe_hide_buffer_access},
      {.name = "annotate_buffer_access",
       .summary = "Declares a region that a block reads or writes, on trust.",
       .parameters = {{"block", block},
                      {"buffer_index", integer},
                      {"buf_type", text},
                      Parameter("gen_new_ranges", index_map).over("block")},
       .run = annotate_buffer_access},
  };
}

}  // namespace loopwright::primitives
