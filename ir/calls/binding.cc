#include "ir/calls/binding.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "ir/analysis/reshape.h"
#include "ir/analysis/same_exprs.h"
#include "ir/calls/callee.h"
#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright {
namespace {

Expr are_equal(const Expr& a, const Expr& b) { return identical(a, b) ? Expr(true) : a == b; }

/// The box of its owner that a buffer shows, unless a strided view is on the way.
std::optional<std::vector<Range>> box_in_owner(const Buffer& buffer, const Views& views) {
  std::vector<Range> box = Region::whole(buffer).ranges;
  for (const View* view = views.find(buffer); view != nullptr; view = views.find(view->source)) {
    if (view->offset.defined()) return std::nullopt;
    std::vector<Range> outer = view->window;
    const std::vector<size_t> axes = window_axes(*view);
    for (size_t at = 0; at < axes.size(); ++at)
      outer[axes[at]] = {outer[axes[at]].min + box[at].min, box[at].extent};
    box = std::move(outer);
  }
  return box;
}

/// The bits from the start of a row to the end of its last element, if rows are `pitch` bits
/// apart.
std::optional<int64_t> bits_in_row(const Buffer& buffer, const Views& views, int64_t pitch) {
  const std::vector<Expr> strides = views.storage_strides(buffer);
  Expr bits = bits_of(buffer.dtype());
  for (size_t at = 0; at < strides.size(); ++at) {
    const Expr step = abs(strides[at]) * bits_of(buffer.dtype());
    if (!(step % pitch).is_constant(0)) bits = bits + (buffer.shape()[at] - 1) * step;
  }
  return bits.as_int();
}

/// A condition under which two buffers of one owner share no element.
Expr are_apart(const Buffer& a, const Buffer& b, const Views& views) {
  const BitSpan first = span_in_storage(a, views);
  const BitSpan second = span_in_storage(b, views);
  const Buffer& owner = views.owner(a);
  if (a == b || a == owner || b == owner) return false;
  Expr apart = first.empty || second.empty;
  const auto boxes = std::pair(box_in_owner(a, views), box_in_owner(b, views));
  if (boxes.first && boxes.second) {
    for (size_t at = 0; at < owner.rank(); ++at) {
      const Range& x = (*boxes.first)[at];
      const Range& y = (*boxes.second)[at];
      if (identical(x.min, y.min)) continue;
      apart = apart || x.min + x.extent <= y.min || y.min + y.extent <= x.min;
    }
    return apart;
  }
  // Spans that meet may still take different columns of the same rows.
  for (const Expr& stride : views.storage_strides(a)) {
    const int64_t pitch = (abs(stride) * bits_of(a.dtype())).as_int().value_or(0);
    if (pitch <= 0) continue;
    const auto widths = std::pair(bits_in_row(a, views, pitch), bits_in_row(b, views, pitch));
    if (!widths.first || !widths.second || *widths.first >= pitch) continue;
    const Expr column = (second.begin - first.begin) % pitch;
    apart = apart || (column >= *widths.first && column + *widths.second <= pitch);
  }
  return apart || first.end <= second.begin || second.end <= first.begin;
}

/// A condition under which no two elements of a strided view are one: each dimension steps over all
/// that those with smaller strides span.
Expr has_distinct_elements(const Buffer& buffer, const Views& views) {
  if (box_in_owner(buffer, views)) return true;
  const std::vector<Expr> strides = views.storage_strides(buffer);
  if (same_exprs(strides, Buffer("dense", buffer.dtype(), buffer.shape()).strides())) return true;
  Expr distinct = true;
  for (size_t at = 0; at < strides.size(); ++at) {
    Expr spanned = 0;
    for (size_t other = 0; other < strides.size(); ++other) {
      if (other == at) continue;
      const Expr reach = (buffer.shape()[other] - 1) * abs(strides[other]);
      spanned = spanned + select(abs(strides[other]) <= abs(strides[at]), reach, 0);
    }
    distinct = distinct && (buffer.shape()[at] <= 1 || abs(strides[at]) > spanned);
  }
  return span_in_storage(buffer, views).empty || distinct;
}

class CallBinder {
 public:
  CallBinder(const FunctionCall& call, const Views& views)
      : call_(call), callee_(call.function()), views_(views) {}

  CallBinding run() {
    find_values();
    for (size_t at = 0; at < callee_.params.size(); ++at) {
      if (!argument(at).defined()) continue;
      check_shape(at);
      check_scope(at);
      if (call_.callee->uses[at].needs_strides) check_strides(at);
      if (call_.callee->uses[at].written) check_overlaps(at);
    }
    for (const Expr& fact : callee_.facts) {
      require(substitute(fact, binding_.values), [&] {
        return fmt::format("this call of {} breaks its fact {}{}", callee_.name, to_string(fact),
                           values_in(fact));
      });
    }
    return std::move(binding_);
  }

 private:
  const Buffer& argument(size_t at) const { return call_.arguments[at].buffer; }

  void require(const Expr& condition, Callback<std::string()> problem) {
    add_requirement(binding_.requirements, condition, problem);
  }

  std::string subject(size_t at) const {
    return fmt::format("argument {} of {}", callee_.params[at].name(), callee_.name);
  }

  /// As ", with n = 2 * m".
  std::string values_in(const Expr& expr) const {
    std::string text;
    for (const Var& var : free_vars(expr)) {
      text += fmt::format("{}{} = {}", text.empty() ? ", with " : " and ", var.name(),
                          to_string(substitute(var, binding_.values)));
    }
    return text;
  }

  std::vector<Expr> here(std::vector<Expr> exprs) const {
    for (Expr& expr : exprs) expr = substitute(expr, binding_.values);
    return exprs;
  }

  void find_values() {
    Substitution& values = binding_.values;
    for (size_t at = 0; at < callee_.params.size(); ++at) {
      if (!argument(at).defined())
        values.emplace_back(callee_.params[at].scalar, call_.arguments[at].scalar);
    }
    for (const SizeSource& source : call_.callee->sources) {
      if (source.kind != SizeSource::Kind::scalar) {
        const Buffer& given = argument(source.param);
        const Expr seen = source.kind == SizeSource::Kind::extent
                              ? given.shape()[source.dimension]
                              : views_.storage_strides(given)[source.dimension];
        values.emplace_back(source.observed, seen);
        values.back() = {source.size, substitute(source.value, values)};
      }
      const Expr size = substitute(source.size, values);
      require(size >= 0, [&] {
        return fmt::format("{} makes the size {} negative: it is {}", subject(source.param),
                           source.size.name(), to_string(size));
      });
    }
  }

  void check_shape(size_t at) {
    const Buffer& given = argument(at);
    const std::vector<Expr>& declared = callee_.params[at].buffer.shape();
    const std::vector<Expr> wanted = here(declared);
    for (size_t axis = 0; axis < wanted.size(); ++axis) {
      require(are_equal(given.shape()[axis], wanted[axis]), [&] {
        return fmt::format("{} has the wrong shape: it must be {}{}, and {} has {}", subject(at),
                           shape_text(declared), values_in(declared[axis]), given.name(),
                           shape_text(given.shape()));
      });
    }
  }

  void check_scope(size_t at) {
    const Scope& wanted = callee_.params[at].buffer.scope();
    const Scope& given = views_.owner(argument(at)).scope();
    require(wanted.kind() == Scope::Kind::global || wanted == given, [&] {
      return fmt::format(R"({} must have the scope "{}", and {} has "{}")", subject(at),
                         wanted.name(), argument(at).name(), given.name());
    });
  }

  void check_strides(size_t at) {
    const Buffer& given = argument(at);
    const Buffer& param = callee_.params[at].buffer;
    const BufferInfo& owner = views_.owner(given).info();
    const auto reason = [&] {
      return fmt::format("{} takes a pointer or a strided view of {}", callee_.name, param.name());
    };
    require(owner.stride_alignments.empty() && owner.swizzle == Swizzle(), [&] {
      return fmt::format("{}, so {} cannot have padded strides or a swizzle", reason(), owner.name);
    });
    const std::vector<Expr> wanted = here(param.strides());
    const std::vector<Expr> strides = views_.storage_strides(given);
    for (size_t axis = 0; axis < wanted.size(); ++axis) {
      require(given.shape()[axis] <= 1 || are_equal(strides[axis], wanted[axis]), [&] {
        return fmt::format("{}, so its strides must be {}, and {} has {}", reason(),
                           shape_text(wanted), given.name(), shape_text(strides));
      });
    }
  }

  void check_overlaps(size_t at) {
    const Buffer& written = argument(at);
    require(has_distinct_elements(written, views_), [&] {
      return fmt::format("{} is written, and the strides {} of {} make its elements overlap",
                         subject(at), shape_text(views_.storage_strides(written)), written.name());
    });
    const Buffer& owner = views_.owner(written);
    for (size_t other = 0; other < callee_.params.size(); ++other) {
      if (other == at || !argument(other).defined() || views_.owner(argument(other)) != owner)
        continue;
      require(are_apart(written, argument(other), views_), [&] {
        return fmt::format("{} is written, and overlaps argument {}: both are in {}", subject(at),
                           callee_.params[other].name(), owner.name());
      });
    }
  }

  const FunctionCall& call_;
  const Function& callee_;
  const Views& views_;
  CallBinding binding_;
};

}  // namespace

CallBinding bind_call(const FunctionCall& call, const Views& views) {
  return CallBinder(call, views).run();
}

void add_requirement(std::vector<Requirement>& list, const Expr& condition,
                     Callback<std::string()> problem) {
  const Expr folded = fold(condition);
  if (folded.is_constant(0)) throw Error(ErrorCode::invalid_program, problem());
  if (!folded.is_constant(1)) list.push_back({folded, problem()});
}

BitSpan span_in_storage(const Buffer& buffer, const Views& views) {
  const std::vector<Expr> strides = views.storage_strides(buffer);
  Expr first = views.storage_offset(buffer, std::vector<Expr>(buffer.rank(), 0));
  Expr last = first;
  Expr empty = false;
  for (size_t at = 0; at < strides.size(); ++at) {
    const Expr reach = (buffer.shape()[at] - 1) * strides[at];
    const std::optional<int64_t> stride = strides[at].as_int();
    first = first + (!stride ? min(reach, 0) : *stride < 0 ? reach : 0);
    last = last + (!stride ? max(reach, 0) : *stride > 0 ? reach : 0);
    empty = empty || buffer.shape()[at] <= 0;
  }
  const int width = bits_of(buffer.dtype());
  return {first * width, (last + 1) * width, empty};
}

}  // namespace loopwright
