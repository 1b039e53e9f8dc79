// to_text() and to_json() of memory.h.

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "ir/text.h"
#include "transforms/memory.h"

namespace loopwright {
namespace {

using Json = nlohmann::ordered_json;
using Cells = std::vector<std::string>;

constexpr size_t kChartWidth = 48;

/// Sends steps to columns: a few characters for each step, or several steps to a character.
class Chart {
 public:
  explicit Chart(size_t steps)
      : steps_(std::max<size_t>(steps, 1)),
        width_(steps_ > kChartWidth ? kChartWidth
                                    : steps_ * std::min<size_t>(3, kChartWidth / steps_)) {}

  std::string bar(int first, int last) const {
    std::string text(width_, '.');
    const size_t end = std::max(column(last + 1), column(first) + 1);
    std::fill(text.data() + column(first), text.data() + end, '#');
    return text;
  }
  std::string mark(int step) const { return std::string(column(step), ' ') + '^'; }

 private:
  size_t column(int step) const { return static_cast<size_t>(step) * width_ / steps_; }

  size_t steps_;
  size_t width_;
};

std::string shape_text(const std::vector<Expr>& shape) {
  const auto append = [](std::string* out, const Expr& extent) { *out += to_string(extent); };
  return "[" + absl::StrJoin(shape, ", ", append) + "]";
}

size_t characters(std::string_view utf8) {
  return std::count_if(utf8.begin(), utf8.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

std::string table(const std::vector<Cells>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Cells& row : rows) {
    for (size_t at = 0; at < row.size(); ++at)
      widths[at] = std::max(widths[at], characters(row[at]));
  }
  std::string text;
  for (const Cells& row : rows) {
    for (size_t at = 0; at + 1 < row.size(); ++at) {
      text += row[at] + std::string(widths[at] - characters(row[at]) + 2, ' ');
    }
    text += row.back() + "\n";
  }
  return text;
}

Json size_json(const Expr& size) {
  return size.as_int() ? Json(*size.as_int()) : Json(to_string(size));
}

Json number_json(const std::optional<int64_t>& number) { return number ? Json(*number) : Json(); }

std::string number_text(const std::optional<int64_t>& number) {
  return number ? std::to_string(*number) : "-";
}

Json shape_json(const std::vector<Expr>& shape) {
  Json extents = Json::array();
  for (const Expr& extent : shape) extents.push_back(size_json(extent));
  return extents;
}

}  // namespace

std::string to_text(const MemoryReport& report) {
  std::string text = "no temporaries\n";
  if (!report.buffers.empty()) {
    const Chart chart(report.steps.size());
    std::vector<Cells> buffers = {
        {"buffer", "scope", "dtype", "declared", "shape", "bytes", "offset", "lifetime"}};
    std::vector<Cells> totals = {{"scope", "total bytes", "peak bytes", "bytes in", "bytes out"}};
    for (const ScopeMemory& scope : report.scopes) {
      for (const BufferMemory& buffer : report.buffers) {
        const Buffer& declared = buffer.declared;
        if (declared.scope() != scope.scope) continue;
        buffers.push_back(
            {declared.name(), scope.scope.name(), std::string(to_string(declared.dtype())),
             shape_text(declared.shape()), shape_text(buffer.shape), to_string(buffer.bytes),
             number_text(buffer.offset), chart.bar(buffer.first_step, buffer.last_step)});
      }
      const std::string place = report.steps.empty() ? "" : ", in " + report.steps[scope.peak_step];
      buffers.push_back(
          {"", "", "", "", "", "", "", chart.mark(scope.peak_step) + " peak" + place});
      totals.push_back({scope.scope.name(), to_string(scope.total_bytes),
                        to_string(scope.peak_bytes), to_string(scope.bytes_in),
                        to_string(scope.bytes_out)});
    }
    text = table(buffers) + "\n" + table(totals);
  }
  if (!report.remarks.empty()) text += "\n";
  for (const Remark& remark : report.remarks) text += to_string(remark) + "\n";
  return text;
}

std::string to_json(const MemoryReport& report) {
  Json json = {{"buffers", Json::array()},
               {"peak_bytes", size_json(report.peak_bytes())},
               {"scopes", Json::array()},
               {"steps", report.steps},
               {"remarks", Json::array()}};
  for (const BufferMemory& buffer : report.buffers) {
    json["buffers"].push_back({{"name", buffer.declared.name()},
                               {"scope", buffer.declared.scope().name()},
                               {"dtype", to_string(buffer.declared.dtype())},
                               {"declared", shape_json(buffer.declared.shape())},
                               {"shape", shape_json(buffer.shape)},
                               {"bytes", size_json(buffer.bytes)},
                               {"offset", number_json(buffer.offset)},
                               {"first_step", buffer.first_step},
                               {"last_step", buffer.last_step}});
  }
  for (const ScopeMemory& scope : report.scopes) {
    json["scopes"].push_back({{"scope", scope.scope.name()},
                              {"total_bytes", size_json(scope.total_bytes)},
                              {"peak_bytes", size_json(scope.peak_bytes)},
                              {"arena_bytes", number_json(scope.arena_bytes)},
                              {"bytes_in", size_json(scope.bytes_in)},
                              {"bytes_out", size_json(scope.bytes_out)}});
  }
  for (const Remark& remark : report.remarks) json["remarks"].push_back(remark.message);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace loopwright
