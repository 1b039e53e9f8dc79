// Ranks are a reverse postorder in which a loop's body comes before what follows the loop. Running
// the lowest rank first then makes lanes wait for each other wherever their ways join, however the
// compiler laid the code out. Results never depend on this; the counts do.

#include <algorithm>
#include <utility>
#include <vector>

#include "sim/decode/linker.h"

namespace loopwright::sim {
namespace {

using Graph = std::vector<std::vector<uint32_t>>;

Graph successors(const std::vector<Instruction>& code, uint32_t entry) {
  Graph graph(code.size() - entry);
  for (uint32_t node = 0; node < graph.size(); ++node) {
    const Instruction& instruction = code[entry + node];
    const Flow flow = instruction.flow;
    if (flow == Flow::branch) graph[node].push_back(instruction.target - entry);
    for (const uint32_t target : instruction.targets) graph[node].push_back(target - entry);
    const bool jumps = flow == Flow::branch || flow == Flow::branch_each || flow == Flow::leave ||
                       flow == Flow::exit;
    if (!jumps || instruction.guard) graph[node].push_back(node + 1);
  }
  return graph;
}

/// The reverse postorder number of each node; 0 for those that cannot be reached.
std::vector<uint32_t> number_nodes(const Graph& graph) {
  std::vector<uint32_t> numbers(graph.size());
  std::vector<bool> seen(graph.size());
  auto next_number = static_cast<uint32_t>(graph.size());
  std::vector<std::pair<uint32_t, size_t>> stack = {{0, 0}};
  seen[0] = true;
  while (!stack.empty()) {
    const uint32_t node = stack.back().first;
    const size_t edge = stack.back().second++;
    if (edge == graph[node].size()) {
      numbers[node] = next_number--;
      stack.pop_back();
    } else if (const uint32_t next = graph[node][edge]; !seen[next]) {
      seen[next] = true;
      stack.emplace_back(next, 0);
    }
  }
  return numbers;
}

/// The number of loops around each node.
std::vector<uint32_t> loop_depths(const Graph& graph) {
  const std::vector<uint32_t> numbers = number_nodes(graph);
  Graph predecessors(graph.size());
  for (uint32_t node = 0; node < graph.size(); ++node) {
    for (const uint32_t next : graph[node]) predecessors[next].push_back(node);
  }
  std::vector<uint32_t> depths(graph.size());
  std::vector<uint32_t> counted_for(graph.size(), UINT32_MAX);
  for (uint32_t header = 0; header < graph.size(); ++header) {
    if (numbers[header] == 0) continue;
    // The body is what reaches the header from later in the order.
    std::vector<uint32_t> pending = predecessors[header];
    while (!pending.empty()) {
      const uint32_t node = pending.back();
      pending.pop_back();
      if (numbers[node] < numbers[header] || counted_for[node] == header) continue;
      counted_for[node] = header;
      ++depths[node];
      pending.insert(pending.end(), predecessors[node].begin(), predecessors[node].end());
    }
  }
  return depths;
}

}  // namespace

void rank_instructions(std::vector<Instruction>& code, uint32_t entry) {
  Graph graph = successors(code, entry);
  const std::vector<uint32_t> depths = loop_depths(graph);
  // The successor that is searched first gets the later numbers.
  for (std::vector<uint32_t>& next : graph) {
    std::stable_sort(next.begin(), next.end(),
                     [&](uint32_t a, uint32_t b) { return depths[a] < depths[b]; });
  }
  const std::vector<uint32_t> numbers = number_nodes(graph);
  for (size_t node = 0; node < graph.size(); ++node) code[entry + node].rank = numbers[node];
}

}  // namespace loopwright::sim
