#pragma once

// PTX as written: the reader checks the grammar, and leaves the meaning to the decoder.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/error.h"

namespace loopwright::sim {

enum class Type : uint8_t {
  // clang-format off
  b8, b16, b32, b64, u8, u16, u32, u64, s8, s16, s32, s64,
  f16, bf16, f16x2, bf16x2, tf32, f32, f64, e4m3, e5m2, e4m3x2, e5m2x2, pred,
  // clang-format on
};

constexpr bool is_integer(Type type) { return type <= Type::s64; }
constexpr bool is_signed(Type type) { return type >= Type::s8 && type <= Type::s64; }
constexpr bool is_pair(Type type) { return type == Type::f16x2 || type == Type::bf16x2; }
constexpr bool is_half(Type type) { return type >= Type::f16 && type <= Type::bf16x2; }
constexpr bool is_float8(Type type) { return type >= Type::e4m3 && type <= Type::e5m2x2; }
constexpr uint32_t size_of(Type type) {
  constexpr uint32_t kSizes[] = {1, 2, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8,
                                 2, 2, 4, 4, 4, 4, 8, 1, 1, 2, 2, 1};
  return kSizes[static_cast<int>(type)];
}

enum class Space : uint8_t { generic, global, shared, local, constant, param, cluster };

/// Both take the name without its dot.
std::optional<Type> parse_type(std::string_view name);
std::optional<Space> parse_space(std::string_view name);

struct Operand {
  enum class Kind : uint8_t {
    name,     ///< `name + bits`, or `!name`.
    integer,  ///< `bits`.
    float32,  ///< `bits` of a float.
    float64,  ///< `bits` of a double.
    address,  ///< `[items...]`
    list,     ///< `{items...}` or `(items...)`
    pair,     ///< `items[0] | items[1]`
  };
  Kind kind = Kind::integer;
  bool negated = false;
  bool generic = false;  ///< Written `generic(name)`.
  uint64_t bits = 0;
  std::string name;
  std::vector<Operand> items;
};

/// The bits of a number when it is used as `type`.
uint64_t literal_bits(const Operand& literal, Type type);

/// A position that `.loc` gave. Line 0 means none.
struct SourceLine {
  int file = 0;
  int line = 0;
};

struct Statement {
  std::string opcode;
  std::vector<std::string> modifiers;
  std::vector<Operand> operands;
  std::optional<Operand> guard;
  int scope = 0;
  int ptx_line = 0;
  SourceLine source;

  /// As "ld.global.f32".
  std::string spelling() const;
};

struct Variable {
  std::string name;
  Space space = Space::global;
  Type type = Type::b8;
  uint64_t size = 0;  ///< In bytes.
  uint32_t alignment = 1;
  bool external = false;
  std::vector<Operand> initializer;  ///< Flattened.
  int ptx_line = 0;
};

template <class Value>
using NameMap = std::map<std::string, Value, std::less<>>;

/// The names declared between a pair of braces.
struct Scope {
  int parent = -1;
  NameMap<uint64_t> registers;                    ///< The N of `%r<N>`, or 0 for a single register.
  std::set<std::string, std::less<>> predicates;  ///< Those of them that are `.pred`.
  NameMap<Variable> variables;
  NameMap<size_t> labels;  ///< The index of the statement that follows.
  NameMap<std::vector<Operand>> branch_targets;
};

/// A kernel or a device function.
struct Routine {
  std::string name;
  bool is_kernel = false;
  bool defined = false;
  std::vector<std::string> parameters;  ///< Variables of scope 0.
  std::vector<std::string> results;     ///< Variables of scope 0.
  std::vector<Scope> scopes;
  std::vector<Statement> body;
  uint64_t max_threads = 0;                ///< From `.maxntid`; 0 without it.
  std::vector<uint64_t> required_threads;  ///< From `.reqntid`.
  std::vector<uint64_t> required_cluster;  ///< From `.reqnctapercluster`.
  bool explicit_cluster = false;           ///< Whether it must be launched in clusters.
  uint64_t max_cluster_blocks = 0;         ///< From `.maxclusterrank`; 0 without it.
  uint64_t min_blocks = 1;                 ///< From `.minnctapersm`.
  uint64_t max_registers = 0;              ///< From `.maxnreg`; 0 without it.
  int ptx_line = 0;
};

struct Ptx {
  std::shared_ptr<const std::string> file;  ///< What messages call the text itself.
  int architecture = 0;                     ///< 80 for `.target sm_80`.
  bool specific = false;  ///< For `.target sm_90a`, which no later architecture runs.
  std::map<int, std::shared_ptr<const std::string>> source_files;
  NameMap<Variable> variables;
  NameMap<Routine> routines;

  bool runs_on(int device) const {
    return specific ? device == architecture : device >= architecture;
  }
  /// The source line of `statement` if it has one, else its line in the PTX.
  Location locate(const Statement& statement) const;
};

/// Throws ErrorCode::syntax, or `limit` for sizes and nesting beyond all reason.
Ptx read_ptx(std::string_view text, std::string file);

/// The name that a C++ symbol has in its source, without scope or parameters.
std::string source_name(const std::string& symbol);

}  // namespace loopwright::sim
