#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/error.h"

// MLIR's generic form. Types and attributes stay text, which those who need one take apart.

namespace loopwright::mlir {

/// Regions, and brackets in an affine expression or a literal, nest no deeper.
inline constexpr int kMaxNesting = 100;

/// Values are numbered through the whole source.
using ValueId = size_t;

struct Operation;

/// One block.
struct Region {
  std::vector<ValueId> arguments;
  std::vector<Operation> operations;
};

struct Operation {
  std::string_view name;
  std::vector<ValueId> results;
  std::vector<ValueId> operands;
  std::map<std::string_view, std::string_view> attributes;  ///< And properties.
  std::vector<Region> regions;
  size_t offset = 0;       ///< Where it starts in the text.
  std::string_view place;  ///< What its `loc` holds.
};

/// A text and its operations, which refer to it.
class Source {
 public:
  /// If mlir-opt made it from `written`, places in `stand_in` are there, in `file`. Throws
  /// Error(syntax) or Error(limit).
  Source(std::string text, std::string file, std::string stand_in = "",
         std::string_view written = "");
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  const std::vector<Operation>& operations() const { return operations_; }
  std::string_view type_of(ValueId value) const { return resolved(values_[value].type); }
  /// How many operands name it, other than to ask for an extent.
  int uses_of(ValueId value) const { return values_[value].uses; }
  /// What an alias stands for, and any other text as it is.
  std::string_view resolved(std::string_view text) const;
  /// Throws if there is none.
  std::string_view attribute(const Operation& operation, std::string_view name) const;
  /// The hexadecimal digits of a blob.
  std::string_view resource(std::string_view name) const;
  Location location_of(const Operation& operation) const;
  /// Without its dialect, and as the user wrote it: "matmul" for what became a linalg.generic.
  std::string_view written_name(const Operation& operation) const;
  /// Whether it has an operation whose maps only mlir-opt knows.
  bool has_named_linalg() const { return has_named_linalg_; }

 private:
  friend class SourceReader;
  struct ValueInfo {
    std::string_view type;
    int uses = 0;
  };

  Location location_at(size_t offset) const;

  std::string text_;
  std::string file_;
  std::string stand_in_;
  std::vector<std::string_view> written_lines_;
  std::vector<size_t> line_starts_ = {0};
  std::vector<Operation> operations_;
  std::vector<ValueInfo> values_;
  std::map<std::string_view, std::string_view> aliases_;
  std::map<std::string_view, std::string_view> resources_;
  bool has_named_linalg_ = false;
};

/// Whether the operation takes its first operand only for an extent.
bool asks_for_extent(const Operation& operation);

std::string_view trimmed(std::string_view text);
/// The length of what comes before the first of `stops` that is in no bracket and no string.
size_t balanced_length(std::string_view text, std::string_view stops);
/// What the first bracket of `text` holds.
std::string_view inside(std::string_view text);
/// The pieces between its commas.
std::vector<std::string_view> items_of(std::string_view list);

}  // namespace loopwright::mlir
