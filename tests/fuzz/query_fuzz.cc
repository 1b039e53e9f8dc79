// Checks the analyzer's answers to random queries by enumeration.
//
//     query_fuzz [COUNT [FIRST_SEED]]
//
// Query number s is made from seed s alone, so `query_fuzz 1 s` repeats it.

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>
#include <vector>

#include "support/random_queries.h"

namespace loopwright {
namespace {

constexpr std::array kFamilyNames = {"quasi-affine", "digits", "nonlinear", "data"};

struct Tally {
  std::atomic<uint64_t> queries = 0;
  std::atomic<uint64_t> complete = 0;
  std::atomic<uint64_t> unsound = 0;
};

// A query of the last two families costs some forty times more, as it may spend whole budgets.
size_t family_of(uint64_t seed) { return seed % 32 < 4 ? seed % 32 : seed % 2; }

void check(uint64_t seed, std::array<Tally, kFamilyNames.size()>& tallies) {
  const size_t family = family_of(seed);
  const Query query = QueryGenerator(static_cast<Family>(family), seed).small();
  std::string wrong;
  try {
    const Answers answers(query);
    tallies[family].complete += answers.complete() ? 1 : 0;
    wrong = unsoundness(query, answers);
  } catch (const Error& error) {
    wrong = error.what();
  }
  ++tallies[family].queries;
  if (!wrong.empty() && ++tallies[family].unsound <= 3) {
    fmt::print(stderr, "seed {}: {}\n{}", seed, wrong, query.describe());
  }
}

bool fuzz(uint64_t count, uint64_t first_seed) {
  std::array<Tally, kFamilyNames.size()> tallies;
  std::atomic<uint64_t> next = 0;
  {
    std::vector<std::jthread> workers;
    for (unsigned k = 0; k < std::max(1U, std::thread::hardware_concurrency()); ++k) {
      workers.emplace_back([&] {
        for (uint64_t at = next++; at < count; at = next++) check(first_seed + at, tallies);
      });
    }
  }
  uint64_t unsound = 0;
  for (size_t k = 0; k < tallies.size(); ++k) {
    fmt::print("{:<13} {:>8} queries, {:>8} answered exactly, {} unsound\n", kFamilyNames[k],
               tallies[k].queries.load(), tallies[k].complete.load(), tallies[k].unsound.load());
    unsound += tallies[k].unsound;
  }
  return unsound == 0;
}

}  // namespace
}  // namespace loopwright

int main(int argc, char** argv) {
  uint64_t count = 1'000'000;
  uint64_t first_seed = 0;
  if (argc > 3 || (argc > 1 && !absl::SimpleAtoi(argv[1], &count)) ||
      (argc > 2 && !absl::SimpleAtoi(argv[2], &first_seed))) {
    fmt::print(stderr, "usage: query_fuzz [COUNT [FIRST_SEED]]\n");
    return 2;
  }
  return loopwright::fuzz(count, first_seed) ? 0 : 1;
}
