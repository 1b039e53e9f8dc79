#include "arith/region.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "arith/access/coverage.h"
#include "arith/access/facts.h"
#include "arith/access/footprint.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright {
namespace {

/// The accesses of one run of a block to the buffers from outside it, in terms of its iterators.
std::vector<Access> accesses_of_one_run(const Stmt& stmt, const Views& views) {
  Block run = *stmt.as<Block>();
  run.iters.clear();
  run.predicate = bool_constant(true);
  std::vector<Access> accesses = collect_accesses({stmt.with(std::move(run))}, views);

  walk_pruned(stmt, [&](const Stmt& inner) {
    if (const Alloc* alloc = inner.as<Alloc>()) {
      std::erase_if(accesses, [&](const Access& access) { return access.buffer == alloc->buffer; });
    }
    return inner.contains(StmtKind::alloc);
  });
  return accesses;
}

/// What a block's own init writes is not an input of the block.
void drop_accumulator_reads(Analyzer& analyzer, std::vector<Access>& accesses) {
  std::vector<Access> inits;
  std::copy_if(accesses.begin(), accesses.end(), std::back_inserter(inits),
               [](const Access& access) { return access.write && access.in_init; });
  std::erase_if(accesses, [&](const Access& read) {
    const auto same_buffer = [&](const Access& init) { return init.buffer == read.buffer; };
    const auto same = [&](const Access& init) { return same_elements(init, read); };
    return !read.write && std::any_of(inits.begin(), inits.end(), same_buffer) &&
           (std::any_of(inits.begin(), inits.end(), same) || covers(analyzer, inits, read));
  });
}

std::vector<Region> regions_of(Analyzer& analyzer, std::vector<Access> accesses, bool write) {
  std::erase_if(accesses, [&](const Access& access) { return access.write != write; });
  std::vector<Region> regions;
  while (!accesses.empty()) {
    Region& region = regions.emplace_back(Region{accesses.front().buffer});
    const auto others =
        std::stable_partition(accesses.begin(), accesses.end(),
                              [&](const Access& a) { return a.buffer == region.buffer; });
    for (const Hull& hull : hulls_of(analyzer, {accesses.begin(), others})) {
      region.ranges.push_back(hull.tile);
    }
    accesses.erase(accesses.begin(), others);
  }
  return regions;
}

std::string point_text(const Point& point) {
  std::vector<std::string> parts;
  for (const auto& [var, value] : point) parts.push_back(fmt::format("{}={}", var.name(), value));
  return fmt::format("for example at ({})", absl::StrJoin(parts, ", "));
}

class BlockChecker {
 public:
  explicit BlockChecker(const Function& function)
      : function_(function), views_(function.root), analyzer_(function) {}

  /// `surely` is false below a guard that the analyzer cannot see, and `fixed` below a size.
  void check(const Stmt& stmt, bool surely, bool fixed) {
    if (!stmt.contains(StmtKind::block)) return;
    const Block* block = stmt.as<Block>();
    const auto look_at = [&](const Expr& expr) {
      surely = surely && expr.is_pure();
      fixed = fixed && std::none_of(function_.sizes.begin(), function_.sizes.end(),
                                    [&](const Var& size) { return uses(expr, size); });
    };
    for_each_child(stmt, look_at, [](const Body&) {});
    if (block != nullptr && surely && fixed) check_domains(stmt, *block);
    if (block != nullptr && surely && !block->trusted) check_regions(stmt, *block);
    map_with_facts(analyzer_, stmt, [&](const Stmt& child) {
      if (const Let* let = child.as<Let>()) look_at(let->value);
      check(child, surely, fixed);
      return Body{child};
    });
  }

 private:
  void check_domains(const Stmt& stmt, const Block& block) {
    const Analyzer::Frame frame(analyzer_);
    analyzer_.assume(block.predicate);
    for (const BlockIter& iter : block.iters) {
      const Expr inside = in_range(iter.binding, iter.domain);
      if (analyzer_.proves(inside)) continue;
      const Verdict verdict = analyzer_.prove(inside);
      if (verdict.answer != Answer::no) continue;
      throw Error(
          ErrorCode::invalid_program,
          fmt::format("block \"{}\" binds {} to {}, which leaves its domain [{}, {})", block.name,
                      iter.var.name(), to_string(iter.binding), to_string(iter.domain.min),
                      to_string(iter.domain.min + iter.domain.extent)))
          .at(stmt.location())
          .with_witness(point_text(verdict.point))
          .with_help("widen the domain, or guard the block with T.where");
    }
  }

  /// Undefined where a region cannot be compared: it is on a view, or depends on data.
  Expr inside_any(const Access& access, const std::vector<Region>& regions) const {
    Expr any = bool_constant(false);
    for (const Region& region : regions) {
      if (views_.owner(region.buffer) != access.buffer) continue;
      if (region.buffer != access.buffer) return {};
      Expr inside = bool_constant(true);
      for (size_t at = 0; at < region.ranges.size(); ++at) {
        const Range& range = region.ranges[at];
        if (identical(range.min, access.indices[at]) && range.extent.is_constant(1)) continue;
        inside = inside && in_range(access.indices[at], range);
      }
      any = any || inside;
    }
    return any.is_pure() ? any : Expr();
  }

  void check_regions(const Stmt& stmt, const Block& block) {
    if (!block.reads && !block.writes) return;
    for (const Access& access : accesses_of_one_run(stmt, views_)) {
      const auto& regions = access.write ? block.writes : block.reads;
      if (!regions || access.opaque || !access.certain) continue;
      Expr inside = inside_any(access, *regions);
      // What a block updates in place is often declared as written only.
      if (inside.defined() && !access.write && block.writes) {
        const Expr updated = inside_any(access, *block.writes);
        inside = updated.defined() ? inside || updated : updated;
      }
      if (!inside.defined() || inside.is_constant(1)) continue;
      const Analyzer::Frame frame(analyzer_);
      enter_body(analyzer_, stmt, block.body);
      enter_access(analyzer_, access);
      const Verdict verdict = analyzer_.prove(inside);
      if (verdict.answer != Answer::no) continue;
      throw Error(ErrorCode::invalid_program,
                  fmt::format("block \"{}\" {} {} outside the regions that it declares", block.name,
                              access.write ? "writes" : "reads",
                              to_string(access.buffer.load(access.indices))))
          .at(access.stmt.location())
          .with_witness(point_text(verdict.point))
          .with_help("correct T.reads and T.writes, or leave them out to have them inferred");
    }
  }

  const Function& function_;
  Views views_;
  Analyzer analyzer_;
};

}  // namespace

BlockRegions infer_regions(const Function& function, const BlockId& block) {
  const Path path = path_to(function.root, block);
  if (path.empty())
    throw Error(ErrorCode::invalid_argument, "the block is not in " + function.name);
  Analyzer analyzer(function);
  // The regions hold wherever the block is moved, so they rest on its domains alone.
  for (const BlockIter& iter : path.back().as<Block>()->iters) {
    assume_pure(analyzer, in_range(iter.var, iter.domain));
  }
  std::vector<Access> accesses = accesses_of_one_run(path.back(), Views(function.root));
  if (!path.back().as<Block>()->init.empty()) drop_accumulator_reads(analyzer, accesses);
  return {regions_of(analyzer, accesses, false), regions_of(analyzer, accesses, true)};
}

void check_blocks(const Function& function) {
  BlockChecker(function).check(function.root, true, true);
}

}  // namespace loopwright
