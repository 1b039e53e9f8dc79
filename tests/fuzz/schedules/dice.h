#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

namespace loopwright::fuzz {

/// Random choices that are the same on every platform.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  /// From `low` to `high`, both included.
  int roll(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  bool one_in(int odds) { return roll(1, odds) == 1; }

  template <class T>
  const T& pick(const std::vector<T>& items) {
    return items[engine_() % items.size()];
  }
  std::string pick(std::initializer_list<std::string> items) {
    return items.begin()[engine_() % items.size()];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace loopwright::fuzz
