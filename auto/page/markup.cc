#include "auto/page/markup.h"

#include <cmath>

namespace loopwright::page {

std::string Markup::part(std::string_view plain) {
  std::string text;
  for (const char c : plain) {
    const bool is_special = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    text += is_special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return text;
}

std::string with_commas(double number) {
  std::string digits = fmt::format("{:.0f}", number);
  for (ptrdiff_t at = std::ssize(digits) - 3; at > 0; at -= 3)
    digits = digits.substr(0, at) + ',' + digits.substr(at);
  return digits;
}

std::string short_bytes(double bytes) {
  for (const char* unit : {"B", "KiB", "MiB"}) {
    if (bytes < 1024) return fmt::format("{:.4g} {}", std::round(bytes * 10) / 10, unit);
    bytes /= 1024;
  }
  return fmt::format("{:.4g} GiB", bytes);
}

std::string colour_of(std::string_view name) {
  uint32_t hash = 0;
  for (const char c : name) hash = hash * 31 + static_cast<unsigned char>(c);
  return fmt::format("hsl({},55%,76%)", hash * 137 % 360);
}

}  // namespace loopwright::page
