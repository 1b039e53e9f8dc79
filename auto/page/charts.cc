#include <algorithm>
#include <cmath>

#include "auto/page/pictures.h"
#include "auto/scratchpad/scratchpad.h"
#include "ir/text.h"

namespace loopwright::page {
namespace {

// The plot's edges within a picture of 920 by 340.
constexpr double kLeft = 76;
constexpr double kRight = 904;
constexpr double kTop = 16;
constexpr double kBottom = 280;
constexpr double kLetterWidth = 7;

Markup chart(std::string_view label, const Markup& marks) {
  return Markup(R"(<svg viewBox="0 0 920 340" role="img" aria-label="{}">{}</svg>)", label, marks);
}

Markup level_line(double y, std::string_view label) {
  return Markup(
      R"(<path class="grid" d="M{0} {1:.1f}H{2}"/><text x="{3}" y="{4:.1f}" class="end">{5}</text>)",
      kLeft, y, kRight, kLeft - 6, y + 4, label);
}

}  // namespace

Markup address_picture(const MemoryReport& report, const ScopeMemory& scope,
                       std::optional<int64_t> capacity) {
  if (!scope.arena_bytes) return Markup("<p>Its addresses depend on sizes that are not given.</p>");
  const auto used = static_cast<double>(std::max<int64_t>(*scope.arena_bytes, 1));
  // A capacity far above would leave nothing to see.
  const double top = 1.06 * std::clamp(static_cast<double>(capacity.value_or(0)), used, 4 * used);
  const double step_width =
      (kRight - kLeft) / static_cast<double>(std::max<size_t>(report.steps.size(), 1));
  const auto y_of = [&](double bytes) { return kBottom - (kBottom - kTop) * bytes / top; };
  Markup marks;
  const double tick = std::max(1.0, std::exp2(std::floor(std::log2(top / 3))));
  for (int at = 0; at * tick <= top; ++at)
    marks += level_line(y_of(at * tick), short_bytes(at * tick));
  double free_from = 0;
  for (size_t step = 0; step < report.steps.size(); ++step) {
    const double x = kLeft + (static_cast<double>(step) + 0.5) * step_width;
    if (x < free_from || (step > 0 && report.steps[step] == report.steps[step - 1])) continue;
    marks += Markup(R"x(<text class="end" transform="translate({:.1f} {}) rotate(-35)">{}</text>)x",
                    x, kBottom + 14, report.steps[step]);
    free_from = x + 24;
  }
  for (const BufferMemory& buffer : report.buffers) {
    if (buffer.declared.scope() != scope.scope || !buffer.offset || !buffer.bytes.as_int())
      continue;
    const std::string& name = buffer.declared.name();
    const auto bytes = static_cast<double>(*buffer.bytes.as_int());
    const auto offset = static_cast<double>(*buffer.offset);
    const double x = kLeft + buffer.first_step * step_width;
    const double width = (buffer.last_step - buffer.first_step + 1) * step_width;
    const double y = y_of(offset + bytes);
    const double height = std::max(y_of(offset) - y, 1.0);
    marks += Markup(
        R"(<rect class="buffer" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}">)"
        "<title>{}: {} bytes at {}</title></rect>",
        x, y, width, height, colour_of(name), name, with_commas(bytes), with_commas(offset));
    if (height >= 13 && width >= kLetterWidth * static_cast<double>(name.size()) + 8)
      marks += Markup(R"(<text class="inside" x="{:.1f}" y="{:.1f}">{}</text>)", x + 5,
                      y + height / 2 + 4, name);
  }
  if (capacity) {
    const auto limit = static_cast<double>(*capacity);
    marks += Markup(
        R"(<path class="limit" d="M{0} {1:.1f}H{2}"/><text class="limit end" x="{2}" y="{3:.1f}">capacity: {4} bytes{5}</text>)",
        kLeft, y_of(std::min(limit, top)), kRight, y_of(std::min(limit, top)) - 4,
        with_commas(limit), std::string_view(limit > top ? ", above this scale" : ""));
  }
  return chart("Addresses against time", marks);
}

Markup traffic_picture(const Function& unscheduled, const ScopeMemory& scope,
                       std::optional<int64_t> capacity) {
  if (!scope.bytes_in.as_int() || !scope.bytes_out.as_int() || !scope.arena_bytes ||
      !unscheduled.sizes.empty())
    return Markup("<p>This depends on sizes that are not given.</p>");
  using automatic::TrafficEstimate;
  const TrafficEstimate own = {*scope.arena_bytes, static_cast<double>(*scope.bytes_in.as_int() +
                                                                       *scope.bytes_out.as_int())};
  const std::vector<TrafficEstimate> curve =
      automatic::estimate_traffic(unscheduled, scope.scope, capacity.value_or(own.capacity));
  if (curve.empty())
    return Markup("<p>The search has no estimate for a program with such stages.</p>");

  const auto bits = [](double value) { return std::log2(std::max(value, 1.0)); };
  const auto bits_at = [&](const TrafficEstimate& point) {
    return bits(static_cast<double>(point.capacity));
  };
  const double left = std::floor(std::min(bits_at(curve.front()), bits_at(own))) - 0.3;
  const double right = std::ceil(std::max(bits_at(curve.back()), bits_at(own))) + 0.3;
  const double low = std::floor(std::min(bits(curve.back().moved), bits(own.moved)) - 0.1);
  const double high = std::ceil(std::max(bits(curve.front().moved), bits(own.moved)) + 0.1);
  const auto x_of = [&](double value) {
    return kLeft + (kRight - kLeft) * (value - left) / (right - left);
  };
  const auto y_of = [&](double value) {
    return kBottom - (kBottom - kTop) * (value - low) / (high - low);
  };
  Markup marks;
  for (int at = static_cast<int>(low); at <= high; at += 1 + static_cast<int>(high - low) / 10)
    marks += level_line(y_of(at), short_bytes(std::exp2(at)));
  for (int at = static_cast<int>(std::ceil(left)); at <= right;
       at += 1 + static_cast<int>(right - left) / 14) {
    marks += Markup(R"(<text class="middle" x="{:.1f}" y="{}">{}</text>)", x_of(at), kBottom + 18,
                    short_bytes(std::exp2(at)));
  }
  marks += Markup(R"(<text class="middle" x="490" y="{}">capacity</text>)", kBottom + 40);
  if (capacity && bits_at({*capacity}) >= left && bits_at({*capacity}) <= right)
    marks += Markup(R"(<path class="limit" d="M{:.1f} {}V{}"/>)", x_of(bits_at({*capacity})), kTop,
                    kBottom);
  Markup line;
  Markup dots;
  for (const TrafficEstimate& point : curve) {
    const double x = x_of(bits_at(point));
    const double y = y_of(bits(point.moved));
    line += Markup("{:.1f},{:.1f} ", x, y);
    dots += Markup(
        R"(<circle class="estimate" cx="{:.1f}" cy="{:.1f}" r="4"><title>In {} bytes, about {} move</title></circle>)",
        x, y, with_commas(static_cast<double>(point.capacity)), with_commas(point.moved));
  }
  marks +=
      Markup(R"(<polyline points="{0}"/>{1}<circle class="own" cx="{2:.1f}" cy="{3:.1f}" r="6"/>)"
             R"(<text class="{4}" x="{2:.1f}" y="{5:.1f}">this schedule: {6} bytes</text>)",
             line, dots, x_of(bits_at(own)), y_of(bits(own.moved)),
             std::string_view(x_of(bits_at(own)) > 700 ? "end" : "start"),
             y_of(bits(own.moved)) - 12, with_commas(own.moved));
  return Markup("<p>The line is the search's estimate for <code>--schedule auto</code>.</p>{}",
                chart("Bytes moved against capacity", marks));
}

}  // namespace loopwright::page
