// A value's halo is the part of its box that the tiles before it, along each loop, needed too.

#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "arith/access/footprint.h"
#include "auto/page/pictures.h"
#include "ir/operators.h"
#include "transforms/memory/spans.h"
#include "transforms/memory/traffic.h"

namespace loopwright::page {
namespace {

constexpr double kLongestSide = 80;

using SpanBox = std::vector<Span>;

/// What one nest does with a buffer that it writes.
struct Written {
  Buffer buffer;
  Access write;
  std::vector<Access> reads = {};  ///< By other blocks.
  bool slides = false;
};

/// A circular buffer's indices as they were before they wrapped.
bool unwrap(Access& access) {
  bool wraps = false;
  for (size_t at = 0; at < access.indices.size(); ++at) {
    Expr& index = access.indices[at];
    if (index.op() != Op::floormod || !identical(index.operand(1), access.buffer.shape()[at]))
      continue;
    index = Expr(index.operand(0));
    wraps = true;
  }
  return wraps;
}

std::vector<Written> values_of(const Stmt& nest, const Views& views) {
  std::vector<Written> values;
  for (Access& access : collect_accesses({nest}, views)) {
    const auto value = std::ranges::find(values, access.buffer, &Written::buffer);
    if (value == values.end() && access.write) {
      const bool slides = unwrap(access);
      values.push_back({access.buffer, access, {}, slides});
    } else if (value != values.end() && !access.write &&
               !(access.block.defined() && access.block.same_as(value->write.block))) {
      if (value->slides) unwrap(access);
      value->reads.push_back(access);
    }
  }
  return values;
}

class TileDrawer {
 public:
  TileDrawer(const Function& function, std::vector<Written> values)
      : analyzer_(function), values_(std::move(values)) {}

  Markup draw() {
    choose_tile();
    std::vector<SpanBox> boxes;
    double longest = 1;
    for (const Written& value : values_) {
      const SpanBox& box = boxes.emplace_back(needed(value, middle_));
      const std::vector<std::optional<int64_t>> moves = halo_of(value, box);
      for (size_t at = 0; at < box.size(); ++at)
        longest = std::max(longest, moves[at] ? static_cast<double>(box[at].size()) : 1);
    }
    Markup cards;
    for (size_t at = 0; at < values_.size(); ++at) cards += card(values_[at], boxes[at], longest);
    const auto place = [](std::string* out, const auto& fixed) {
      *out += fmt::format("{} = {}", fixed.first.name(), *fixed.second.as_int());
    };
    return Markup(R"(<h3>{} <span class="own-loops">{}</span></h3><div class="cards">{}</div>)",
                  values_.back().buffer.name(), absl::StrJoin(middle_, ", ", place), cards);
  }

 private:
  /// The innermost loops around the last store in which some value has more than one element.
  void choose_tile() {
    const Access& last = values_.back().write;
    for (const AccessLoop& loop : last.loops) {
      const std::optional<int64_t> middle = (loop.range.min + loop.range.extent / 2).as_int();
      if (!middle) break;
      middle_.emplace_back(loop.var, *middle);
    }
    for (; !middle_.empty(); middle_.pop_back()) {
      for (const Written& value : std::span(values_).first(values_.size() - 1)) {
        const auto is_wide = [](const Span& side) { return side.size() > 1; };
        if (common_loops(value.write, last) >= middle_.size() &&
            std::ranges::any_of(needed(value, middle_), is_wide))
          return;
      }
    }
  }

  SpanBox box_of(std::span<const Access> accesses, const Substitution& fixed) {
    SpanBox box(accesses[0].indices.size());
    for (const Access& access : accesses) {
      const Access one = substitute(access, fixed);
      const Analyzer::Frame frame(analyzer_);
      enter_access(analyzer_, one);
      for (size_t at = 0; at < box.size(); ++at) {
        const Bounds bounds = analyzer_.bounds(one.indices[at]);
        const Span all = {0, access.buffer.shape()[at].as_int().value_or(1) - 1};
        const bool is_known = bounds.min && bounds.max && one.unknowns.empty();
        if (!bounds.empty) box[at] = box[at] | (is_known ? Span{*bounds.min, *bounds.max} : all);
      }
    }
    return box;
  }

  SpanBox needed(const Written& value, const Substitution& fixed) {
    if (value.reads.empty()) return box_of({&value.write, 1}, fixed);
    return box_of(value.reads, fixed);
  }

  /// For each dimension that moves with the tile, how much of the box the tile before needed too.
  std::vector<std::optional<int64_t>> halo_of(const Written& value, const SpanBox& box) {
    std::vector<std::optional<int64_t>> halo(box.size());
    for (size_t loop = 0; loop < middle_.size(); ++loop) {
      Substitution before = middle_;
      before[loop].second = before[loop].second - 1;
      const SpanBox other = needed(value, before);
      for (size_t at = 0; at < box.size(); ++at) {
        if (!other[at].empty() && other[at] != box[at])
          halo[at] = std::max(halo[at].value_or(0), (other[at] & box[at]).size());
      }
    }
    return halo;
  }

  /// How often an element is made, on average. It is 0 for a sum with no init.
  double repeats_of(const Written& value) {
    if (value.write.reduction && !value.write.in_init) return 0;
    double elements = 1;
    for (const Span& side : box_of({&value.write, 1}, {}))
      elements *= static_cast<double>(side.size());
    const auto made =
        static_cast<double>(count_touches(analyzer_, value.write).as_int().value_or(0));
    return elements > 0 ? made / elements : 0;
  }

  Markup card(const Written& value, const SpanBox& box, double longest) {
    const std::vector<std::optional<int64_t>> moves = halo_of(value, box);
    std::vector<int64_t> halo;
    for (const std::optional<int64_t>& width : moves) halo.push_back(width.value_or(0));
    // The dimensions that move are drawn, and else the first that are wide.
    std::vector<size_t> shown(box.size());
    std::iota(shown.begin(), shown.end(), 0);
    std::ranges::stable_sort(shown, std::greater(), [&](size_t at) {
      return std::pair(moves[at].has_value(), box[at].size() > 1);
    });
    shown.resize(std::min<size_t>(shown.size(), 2));
    std::ranges::sort(shown);
    double sides[2] = {6, 6};
    double rims[2] = {0, 0};
    for (size_t at = 0; at < shown.size(); ++at) {
      const auto size = static_cast<double>(std::max<int64_t>(box[shown[at]].size(), 1));
      const size_t side = at + 2 - shown.size();
      sides[side] = std::clamp(kLongestSide * size / longest, 6.0, kLongestSide);
      rims[side] = sides[side] * static_cast<double>(halo[shown[at]]) / size;
    }
    const auto size_of_side = [](std::string* out, const Span& side) {
      *out += std::to_string(side.size());
    };
    Markup notes("<br>{}", box.empty() ? "1" : absl::StrJoin(box, " × ", size_of_side));
    if (std::ranges::any_of(halo, [](int64_t width) { return width > 0; }))
      notes += Markup("<br>halo {}{}", absl::StrJoin(halo, ", "),
                      std::string_view(value.slides ? "; slides" : ""));
    const Store* store = value.write.stmt.as<Store>();
    const bool copies = store != nullptr && copied_load(store->value).defined();
    if (const double repeats = repeats_of(value); repeats > 0)
      notes += Markup("<br>{} {:.2f}×", std::string_view(copies ? "copied" : "computed"), repeats);
    return Markup(
        R"(<figure><svg width="84" height="84" role="img" aria-label="A tile of {0}">)"
        R"(<rect class="halo" x="1" y="1" width="{1:.1f}" height="{2:.1f}"/>)"
        R"(<rect class="buffer" x="{3:.1f}" y="{4:.1f}" width="{5:.1f}" height="{6:.1f}" fill="{7}"/>)"
        "</svg><figcaption><b>{0}</b>{8}</figcaption></figure>",
        value.buffer.name(), sides[1], sides[0], 1 + rims[1], 1 + rims[0], sides[1] - rims[1],
        sides[0] - rims[0], colour_of(value.buffer.name()), notes);
  }

  Analyzer analyzer_;
  std::vector<Written> values_;
  Substitution middle_;
};

}  // namespace

Markup tile_pictures(const Function& scheduled) {
  if (!scheduled.sizes.empty()) return Markup("<p>Tiles depend on sizes that are not given.</p>");
  const Views views(scheduled.root);
  Markup pictures;
  for (const Stmt& nest : scheduled.body()) {
    std::vector<Written> values = values_of(nest, views);
    if (values.size() > 1) pictures += TileDrawer(scheduled, std::move(values)).draw();
  }
  if (pictures.text().empty()) return Markup("<p>No loop holds more than one stage.</p>");
  return Markup(
      "<p>What a tile in the middle needs of each value. The grey halo is shared with the tiles "
      "before.</p>{}",
      pictures);
}

}  // namespace loopwright::page
