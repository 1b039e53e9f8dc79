// Damages PTX and runs it on the simulator, which must finish or throw an Error.
//
//     ptx_fuzz [TRIALS [SEED]]

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <cctype>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "ptx_seed.h"
#include "sim/simulator.h"

namespace loopwright {
namespace {

using Tokens = std::vector<std::string>;

/// Words, numbers and modifiers; any other character is a token by itself.
Tokens split(std::string_view text) {
  Tokens tokens = {""};
  const auto is_word = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) || c == '_';
  };
  for (const char c : text) {
    const std::string& last = tokens.back();
    if (!last.empty() && !(is_word(c) && (is_word(last.back()) || last == ".")))
      tokens.emplace_back();
    tokens.back() += c;
  }
  return tokens;
}

/// Mostly swaps a token for a similar one, so that the damage gets past the reader.
void damage(Tokens& tokens, const Tokens& spares, std::mt19937_64& random) {
  const auto kind = [](const std::string& token) {
    const auto first = static_cast<unsigned char>(token.empty() ? ' ' : token[0]);
    return std::isdigit(first) ? '0' : std::isalpha(first) ? 'a' : first;
  };
  while (true) {
    std::string& victim = tokens[random() % tokens.size()];
    const std::string& spare = spares[random() % spares.size()];
    if (victim == spare || (kind(victim) != kind(spare) && random() % 64 != 0)) continue;
    victim = random() % 16 == 0 ? "" : random() % 16 == 0 ? victim + spare : spare;
    return;
  }
}

int fuzz(std::string_view sound, int architecture, const SimLaunch& launch, int64_t trials,
         uint64_t seed) {
  const auto run = [&](std::string_view text) {
    Simulator({architecture, 20'000, 1 << 20, [](std::string_view) {}}).run(text, launch);
  };
  run(sound);
  const Tokens tokens = split(sound);
  const Tokens spares = split(std::string(sound) +
                              " 4294967295 18446744073709551615 1073741824 2147483648 65536 33 0"
                              " .f64 .s8 .u8 .tf32 .f16x2 .v8 .m8n8k4 .m32n8k16 .store .sat .hi");
  std::mt19937_64 random(seed);
  int64_t finished = 0, faults = 0;
  for (int64_t trial = 0; trial < trials; ++trial) {
    Tokens damaged = tokens;
    for (uint64_t left = 1 + random() % 2; left > 0; --left) damage(damaged, spares, random);
    try {
      run(absl::StrJoin(damaged, ""));
      ++finished;
    } catch (const Error& error) {
      faults += error.code() == ErrorCode::fault ? 1 : 0;
    }
  }
  fmt::print("{} trials: {} finished, {} faulted, {} were refused\n", trials, finished, faults,
             trials - finished - faults);
  return finished > 0 && faults > 0 ? 0 : 1;
}

int fuzz_both(int64_t trials, uint64_t seed) {
  const SimArgument data = {Tensor::random(u32, {260})};
  const SimArgument tiles = {Tensor::random(f16, {20, 16}), "tiles", false, {32, 16}, 32};
  return fuzz(kPtxSeed, 80, {"k", {{1, 1, 1}, {64, 1, 1}, 16}, {data}}, trials, seed) |
         fuzz(kHopperPtxSeed, 90, {"k", {{2, 1, 1}, {128, 1, 1}, 16}, {data, tiles}}, trials, seed);
}

}  // namespace
}  // namespace loopwright

int main(int argc, char** argv) {
  return loopwright::fuzz_both(argc > 1 ? std::atoll(argv[1]) : 1'000'000,
                               argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 1);
}
