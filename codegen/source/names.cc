#include "codegen/source/names.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>

#include "ir/op.h"
#include "runtime/os/shared_library.h"

namespace loopwright {
namespace {

constexpr size_t kMaxLength = 80;

/// Words, each between spaces.
constexpr std::string_view kKeywords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl "
    "concept const consteval constexpr constinit const_cast continue co_await co_return co_yield "
    "decltype default defined delete do double dynamic_cast else enum explicit export extern false "
    "float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr "
    "operator or or_eq private protected public register reinterpret_cast requires restrict return "
    "short signed sizeof static static_assert static_cast struct switch template this thread_local "
    "throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void "
    "volatile while xor xor_eq rt ";

/// What compilers, or the headers that nvcc always includes, declare or define as macros.
constexpr std::string_view kPredefined =
    " blockDim blockIdx gridDim threadIdx warpSize dim3 half std main linux unix i386 assert errno "
    "offsetof stdin stdout stderr NULL NAN INFINITY EOF BUFSIZ MAXFLOAT NZERO DOMAIN OVERFLOW "
    "UNDERFLOW WNOHANG WUNTRACED WSTOPPED WEXITED WCONTINUED WNOWAIT NFDBITS math_errhandling "
    "memcpy memset memmove fabs fabsf fmin fminf fmax fmaxf rint rintf ";

bool is_listed(std::string_view list, std::string_view name) {
  for (size_t at = 0; (at = list.find(name, at + 1)) != std::string_view::npos;) {
    if (list[at - 1] == ' ' && list[at + name.size()] == ' ') return true;
  }
  return false;
}

absl::flat_hash_set<std::string> words_of(std::string_view list) {
  return absl::StrSplit(std::string(list), ' ', absl::SkipEmpty());
}

bool is_predefined(std::string_view name) {
  static const auto& predefined = *new auto(words_of(kPredefined));
  return predefined.contains(std::string(name));
}

/// As float4, uint2 and f32x8.
bool is_vector_type(std::string_view name) {
  if (!absl::ascii_isdigit(name.back())) return false;
  const std::string_view stem = name.substr(0, name.find_first_of("0123456789"));
  return is_listed(
             " char uchar short ushort int uint long ulong longlong ulonglong float double half ",
             stem) ||
         (is_listed(" i u f bf ", stem) && name.find('x') != std::string_view::npos);
}

/// Standard macros look like INT_MAX and M_PI. Users' names such as A_shared and C_1 do not.
bool may_be_macro(std::string_view name) {
  const size_t underscore = name.find('_');
  if (underscore == std::string_view::npos) return false;
  if (name.starts_with("M_") || name.starts_with("cuda")) return true;
  return underscore > 1 && std::none_of(name.begin(), name.end(), absl::ascii_islower);
}

bool is_math_function(std::string_view name) {
  const auto is_math = [](std::string_view word) {
    const std::optional<Op> op = parse_op(word);
    return op && ((*op >= Op::isnan && *op <= Op::fma) || *op == Op::min || *op == Op::max ||
                  *op == Op::abs);
  };
  return is_math(name) || (name.ends_with('f') && is_math(name.substr(0, name.size() - 1)));
}

std::string sanitize(std::string_view hint) {
  std::string name;
  for (const char c : hint.substr(0, kMaxLength)) {
    if (absl::ascii_isalnum(c)) {
      name += c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  if (name.empty()) return "v";
  if (absl::ascii_isdigit(name[0]) || name == "lw" || name.starts_with("lw_") ||
      name.starts_with("LW_"))
    return "v" + name;
  const bool clashes = is_keyword(name) || is_predefined(name) || is_vector_type(name) ||
                       may_be_macro(name) || is_math_function(name);
  return clashes ? name + "_" : name;
}

}  // namespace

bool is_identifier(std::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::all_of(name.begin(), name.end(),
                     [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

bool is_keyword(std::string_view name) {
  static const auto& keywords = *new auto(words_of(kKeywords));
  return keywords.contains(std::string(name)) || name.starts_with("lw_") ||
         (name.ends_with("_t") &&
          (name.find("int") != std::string_view::npos || name.starts_with("char") ||
           is_listed(" size_t ptrdiff_t wchar_t clock_t time_t ", name)));
}

bool is_in_c_library(const std::string& name) {
  // The lookup also searches the C library, which this one needs.
  return SharedLibrary("libm.so.6").find<void*>(name.c_str()) != nullptr;
}

std::string Names::fresh(std::string_view hint) {
  std::string stem = sanitize(hint);
  int& count = counts_[stem];
  const int previous = count;
  std::string name;
  do {
    name = count == 0 ? stem : fmt::format("{}{}{}", stem, stem.ends_with('_') ? "" : "_", count);
    ++count;
  } while (!taken_.insert(name).second);
  made_.push_back({name, std::move(stem), previous});
  return name;
}

void Names::close() {
  for (; made_.size() > marks_.back(); made_.pop_back()) {
    taken_.erase(made_.back().name);
    counts_[made_.back().stem] = made_.back().previous_count;
  }
  marks_.pop_back();
}

}  // namespace loopwright
