// Grafts parts of random functions onto each other as JSON trees, which reaches IR that no builder
// makes. Whatever is then accepted must read back equal from text and from JSON.
// Usage: formats_fuzz [functions [first seed]]

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <random>

#include "ir/equal.h"
#include "ir/json.h"
#include "ir/random_ir.h"
#include "ir/text.h"

namespace loopwright {
namespace {

using Json = nlohmann::json;

constexpr int kGrafts = 200;
constexpr size_t kMaxBytes = 5000;

/// What random functions lack, by role.
constexpr std::string_view kExtremes = R"({
  "value": [0, 1, -1, 2147483648, 4611686018427387904, 9223372036854775807, -9223372036854775808,
            true, false, {"op": "string", "value": "n"},
            {"op": "constant", "type": "handle", "value": 0},
            {"op": "constant", "type": "int32", "value": 1},
            {"op": "constant", "type": "uint64", "value": 18446744073709551615},
            {"op": "call_extern", "name": "f", "type": "void"},
            {"op": "call_extern", "name": "f", "type": "handle"}],
  "type": ["void", "handle", "index", "indexx4", "bool", "boolx4", "handlex2", "voidx2", "int32x1"],
  "alignment": [1, 1073741824],
  "name": ["Module", "I", "Tx", "tvm", "ty", "abs", "self", "_", "None"],
  "annotations": [{"buffer_dim_align": [[0, 0, 32, 8]]}, {"buffer_dim_align": [[0, 5, 0, -1]]}]
})";

/// Parts of one role can stand for each other.
std::string role_of(const std::string& key) {
  for (const char* holder : {"args", "indices", "shape", "strides", "facts", "min", "extent",
                             "binding", "predicate", "condition", "offset"}) {
    if (key == holder) return "value";
  }
  return key == "then" || key == "else" || key == "init" ? "body" : key == "dtype" ? "type" : key;
}

struct Part {
  Json* value;
  std::string role;
};

void add_parts(Json& value, const std::string& role, std::vector<Part>& parts) {
  parts.push_back({&value, value.is_array() ? role + "[]" : role});
  if (!value.is_structured() || role == "annotations") return;
  for (auto member = value.begin(); member != value.end(); ++member) {
    add_parts(*member, value.is_array() ? role : role_of(member.key()), parts);
  }
}

class Grafter {
 public:
  explicit Grafter(uint64_t seed) : random_(seed) {}

  /// `function` with one part changed, from its own parts, those of `donor`, or the extremes.
  Json graft(Json function, Json& donor) {
    static Json extremes = Json::parse(kExtremes);
    std::vector<Part> own;
    add_parts(function, "", own);
    std::vector<Part> others;
    add_parts(below(2) == 0 ? function : below(2) == 0 ? donor : extremes, "", others);
    const Part& part = own[below(own.size())];
    std::erase_if(others, [&](const Part& other) { return other.role != part.role; });
    if (!others.empty()) change(*part.value, *others[below(others.size())].value);
    return function;
  }

 private:
  size_t below(size_t count) { return random_() % count; }
  Json::iterator any_member(Json& of) { return std::next(of.begin(), below(of.size())); }

  void change(Json& part, Json other) {
    const size_t how = below(4);
    if (how == 0 && part.is_structured() && !part.empty()) {
      part.erase(any_member(part));
    } else if (how == 1 && part.is_structured() && other.type() == part.type() && !other.empty()) {
      const auto member = any_member(other);
      (part.is_array() ? part.emplace_back() : part[member.key()]) = *member;
    } else if (how == 2 && other.contains("args") && !other["args"].empty()) {
      *any_member(other["args"]) = part;
      part = std::move(other);
    } else {
      part = std::move(other);
    }
  }

  std::mt19937_64 random_;
};

/// Why `function` does not read back equal, or nothing.
std::string round_trip_fault(const Function& function) try {
  for (const Function& read :
       {parse_function(to_text(function)), function_from_json(to_json(function))}) {
    if (const auto difference = find_difference(function, read)) return to_string(*difference);
  }
  return "";
} catch (const Error& error) {
  return error.what();
}

Json random_document(uint64_t seed) {
  for (std::mt19937_64 seeds(seed);;) {
    const std::string json = to_json(RandomIr(seeds()).function());
    if (json.size() <= kMaxBytes) return Json::parse(json);
  }
}

/// Adds the grafts that were accepted to `accepted`.
bool holds(uint64_t seed, uint64_t& accepted) {
  Json document = random_document(seed);
  Json donor = random_document(~seed);
  Json kept = document["functions"][0];
  Grafter grafter(seed);
  for (int graft = 0; graft < kGrafts; ++graft) {
    document["functions"][0] = grafter.graft(kept, donor);
    const std::string json = document.dump();
    if (json.size() > kMaxBytes) continue;
    Function function;
    try {
      function = function_from_json(json);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::internal) continue;
      fmt::print("seed {}: {}\n{}\n", seed, error.what(), json);
      return false;
    }
    if (const std::string fault = round_trip_fault(function); !fault.empty()) {
      fmt::print("seed {}: {}\n{}\n{}\n", seed, fault, to_text(function), json);
      return false;
    }
    kept = document["functions"][0];
    ++accepted;
  }
  return true;
}

}  // namespace
}  // namespace loopwright

int main(int argc, char** argv) {
  uint64_t functions = 10000;
  uint64_t first = 0;
  if (argc > 3 || (argc > 1 && !absl::SimpleAtoi(argv[1], &functions)) ||
      (argc > 2 && !absl::SimpleAtoi(argv[2], &first))) {
    fmt::print(stderr, "usage: formats_fuzz [functions [first seed]]\n");
    return 2;
  }
  uint64_t accepted = 0;
  uint64_t failures = 0;
  for (uint64_t seed = first; seed < first + functions; ++seed) {
    if (!loopwright::holds(seed, accepted)) ++failures;
  }
  fmt::print("{} grafts read back equal, and {} do not\n", accepted, failures);
  return failures == 0 && accepted > functions ? 0 : 1;
}
