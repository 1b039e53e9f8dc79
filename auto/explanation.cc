#include "auto/explanation.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace loopwright {

std::string to_text(const Explanation& explanation) {
  const bool has_callees = std::ranges::any_of(
      explanation, [&](const AutoChoice& one) { return one.function != explanation[0].function; });
  std::map<std::pair<std::string, std::string>, size_t> positions;
  std::vector<std::string> entries;
  for (const AutoChoice& choice : explanation) {
    const auto [at, is_new] =
        positions.try_emplace({choice.function, choice.block}, entries.size());
    if (is_new) {
      entries.push_back(fmt::format(
          "{}{}{}\n", has_callees ? choice.function + "." : "", choice.block,
          choice.location.known() ? fmt::format(" ({})", to_string(choice.location)) : ""));
    }
    entries[at->second] += choice.obstacle.empty()
                               ? fmt::format("  {}\n", choice.plan)
                               : fmt::format("  gave up {}: {}\n", choice.plan, choice.obstacle);
  }
  std::string text;
  for (const std::string& entry : entries) text += entry;
  return text;
}

}  // namespace loopwright
