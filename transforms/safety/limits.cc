#include "transforms/safety/limits.h"

#include <algorithm>

#include "ir/operators.h"

namespace loopwright::safety {
namespace {

Expr last_of(const Range& range) {
  return range.extent.is_constant(1) ? range.min : range.min + range.extent - 1;
}

Expr is_filled(const std::vector<Range>& box) {
  Expr filled = true;
  for (const Range& range : box) filled = filled && range.extent > 0;
  return filled;
}

}  // namespace

Expr Limit::holds() const {
  const Expr inside = in_range(index, {0, extent});
  return when.is_constant(1) ? inside : !when || inside;
}

void Limits::declare(const View& view, Trail& trail) {
  if (!view.offset.defined()) return;
  const std::vector<Range> box = Region::whole(view.buffer).ranges;
  const Trail::Frame frame(trail);
  trail.add_condition(is_filled(box), {});
  std::vector<Limit> limits;
  add_span(view, box, true, limits);
  // The simplifier cancels the products of sizes that a reshape has on both sides.
  const auto is_proved = [&](const Limit& limit) {
    return trail.proves(trail.simplify(limit.index) >= 0 &&
                        trail.simplify(limit.extent - limit.index) > 0);
  };
  if (std::all_of(limits.begin(), limits.end(), is_proved)) inside_storage_.insert(view.buffer);
}

std::vector<Limit> Limits::of(const Region& region) const {
  const Expr when = is_filled(region.ranges);
  std::vector<Limit> limits;
  Buffer buffer = region.buffer;
  std::vector<Range> box = region.ranges;
  while (true) {
    for (size_t at = 0; at < box.size(); ++at) {
      const Limit first = {box[at].min, buffer.shape()[at], when, buffer, static_cast<int>(at)};
      limits.push_back(first);
      if (box[at].extent.is_constant(1)) continue;
      limits.push_back(first);
      limits.back().index = last_of(box[at]);
    }
    const View* view = views_.find(buffer);
    if (view == nullptr || inside_storage_.contains(buffer)) return limits;
    if (view->offset.defined()) {
      add_span(*view, box, when, limits);
      return limits;
    }
    std::vector<Range> outer = view->window;
    const std::vector<size_t> axes = window_axes(*view);
    for (size_t at = 0; at < axes.size(); ++at)
      outer[axes[at]] = {outer[axes[at]].min + box[at].min, box[at].extent};
    box = std::move(outer);
    buffer = view->source;
  }
}

std::vector<Limit> Limits::of_pointer(const Expr& pointer, bool at_element) const {
  const Buffer& buffer = pointer.buffer();
  const std::vector<Expr> indices(pointer.operands().begin(), pointer.operands().end());
  if (at_element && pointer.op() == Op::address) return of(Region::point(buffer, indices));
  const Expr position =
      pointer.op() == Op::address
          ? views_.storage_offset(buffer, indices)
          : views_.storage_offset(buffer, std::vector<Expr>(buffer.rank(), 0)) + indices[0];
  Limit limit = in_storage(buffer, position, true);
  if (at_element) return {limit};
  // Nothing can be reached through a pointer into no bytes, so its offset does not matter.
  limit.when = is_filled(Region::whole(limit.buffer).ranges);
  limit.extent = limit.extent + 1;
  return {limit};
}

void Limits::add_span(const View& view, const std::vector<Range>& box, const Expr& when,
                      std::vector<Limit>& limits) const {
  const std::vector<Expr> strides = view.buffer.strides();
  Expr lowest = view.offset;
  Expr highest = view.offset;
  for (size_t at = 0; at < box.size(); ++at) {
    const Expr first = box[at].min * strides[at];
    const Expr last = last_of(box[at]) * strides[at];
    const bool is_point = box[at].extent.is_constant(1);
    lowest = lowest + (is_point ? first : select(strides[at] >= 0, first, last));
    highest = highest + (is_point ? first : select(strides[at] >= 0, last, first));
  }
  limits.push_back(in_storage(view.buffer, lowest, when));
  if (!identical(lowest, highest)) limits.push_back(in_storage(view.buffer, highest, when));
}

Limit Limits::in_storage(const Buffer& buffer, const Expr& position, const Expr& when) const {
  const Buffer& owner = views_.owner(buffer);
  const std::vector<Expr>& strides = owner.info().strides;
  Expr before = 0;  // Elements at lower addresses than the first.
  Expr after = strides.empty() ? owner.element_count() : 1;
  for (size_t at = 0; at < strides.size(); ++at) {
    const Expr reach = (owner.shape()[at] - 1) * strides[at];
    if (strides[at].as_int().value_or(0) < 0) {
      before = before - reach;
    } else {
      after = after + reach;
    }
  }
  // The last byte is whole.
  if (is_packed(owner.dtype()) && !is_packed(buffer.dtype()))
    after = after + (packing_of(owner.dtype()) - 1);
  const auto in_own_units = [&](const Expr& count) {
    return buffer.dtype() == owner.dtype()
               ? count
               : count * bits_of(owner.dtype()) / bits_of(buffer.dtype());
  };
  const Expr extent = in_own_units(before) + in_own_units(after);
  return {position + in_own_units(before),
          select(is_filled(Region::whole(owner).ranges), extent, 0), when, owner, Limit::kStorage};
}

}  // namespace loopwright::safety
