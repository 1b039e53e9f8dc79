#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "codegen/c/c_emitter.h"
#include "codegen/c/c_vector_emitter.h"
#include "codegen/source/sharing.h"

namespace loopwright {

/// Writes whole functions of C. Each returns 0, or 1 as soon as a call of the runtime fails or
/// the program stops.
class CEmitter final : public CVectorEmitter {
 public:
  CEmitter(const Function& function, const CEmitOptions& options);
  CProgram program();
  std::string thunks(const std::vector<Expr>& calls);

 private:
  /// What an outlined function takes, and how its caller gets that from an array `args`.
  struct Interface {
    std::vector<std::string> declared = {"const lw_runtime* rt"};
    std::vector<std::string> unpacked = {"rt"};
    std::vector<Param> packed;

    void add(std::string declaration, std::string argument) {
      declared.push_back(std::move(declaration));
      unpacked.push_back(std::move(argument));
    }
  };

  /// Code that can be the body of a function.
  struct Outlined {
    Interface interface;
    std::string body;
    std::vector<size_t> sites;  ///< The numbers to pass for those that it takes as parameters.
  };
  /// What equal serial nests have in common.
  struct Nest {
    std::vector<std::string> declared;
    std::string body;
    size_t uses = 0;
  };
  struct NestUse {
    size_t nest;
    std::vector<std::string> arguments;
    std::string in_place;
  };

  /// `head(items)tail`, with one item a line if they do not fit on one.
  static std::string listed(std::string_view head, const std::vector<std::string>& items,
                            std::string_view tail = "");

  void statement(const Stmt& stmt) override;
  /// In an exported file, it also casts to void what is declared and never read.
  size_t statement_run(std::span<const Stmt> statements) override;
  void for_loop(const Stmt& stmt, const For& loop);

  // ---- Functions.
  /// A pointer is restrict unless another in `params` is into the same storage.
  Interface interface_of(const std::vector<Param>& params, const Stmt& code);
  /// Declares `args`, with the address of a copy of each value, so that the values themselves can
  /// stay in registers. A buffer is the address itself, unless `indirect`. `last` are more.
  void pack(const std::vector<Param>& params, bool indirect, const std::vector<std::string>& last);
  void hand_over_results();
  /// The variables and buffers that `stmt` may take from outside, under distinct names.
  std::vector<Param> captures(const Stmt& stmt);
  /// What `emit` writes for `stmt`, and what that takes from outside.
  Outlined outlined(const Stmt& stmt, Callback<void()> emit);
  void lines(std::string_view text);

  /// Writes a cast to void of each of the `declared` parameters that is not among `used`.
  void ignore_unused(const std::vector<std::string>& declared, std::string_view used);

  // ---- Serial nests.
  /// Writes a mark for an outermost loop that only computes, and returns false for any other.
  bool serial_nest(const Stmt& stmt);
  /// The code that with_nests() will put for the marks.
  std::string text_of_nests() const;
  /// `host` with a call or the nest itself for each mark, after the functions that it calls.
  std::string with_nests(std::string_view host);

  // ---- Checks.
  Code expression(const Expr& expr) override;
  void check_facts();
  /// That each is aligned, and that one which is written overlaps nothing.
  void check_arrays();
  void refuse_if(const std::string& condition, const std::string& message);

  // ---- Parallel loops.
  /// The loop becomes a function over a range of its iterations. A heap buffer of its body becomes
  /// a slice for each worker, allocated once around it.
  void parallel_loop(For loop);
  /// Returns the variable that holds the bytes of one slice, a whole number of cache lines.
  Var allocate_slices(const Buffer& buffer);
  /// Writes the loop's function and its task, unless an equal loop has, packs their arguments, and
  /// returns the task's name.
  std::string outline(For loop, const std::vector<std::pair<Buffer, Var>>& slices);
  void task_loop(const For& loop, const Range& range);

  // ---- Memory.
  /// A product of sizes, which stays too large to allocate if it overflows.
  Code times(const Code& a, const Code& b);
  /// The bytes from the first element of `buffer` to the end of its last.
  Code bytes_of(const Buffer& buffer);
  void allocate(const Alloc& alloc);
  void allocate_on_heap(const Buffer& buffer, const Code& bytes, Storage storage);
  void release(const Buffer& buffer);

  // ---- The device.
  /// One transfer for each run of elements that is contiguous on both sides.
  void copy(const Copy& copy);
  void launch(const Stmt& stmt, const Launch& launch);
  /// Declares `name`, an array that holds the map.
  void tensor_map(const TensorMap& map, const std::string& name);

  // ---- Extern functions.
  Code extern_call(const Expr& call) override;
  bool is_callback(const Expr& call) const;
  /// The call gives the function's type. One that is called with several types, as printf may be,
  /// is declared once for each, under an alias.
  std::string declare_extern(const Expr& call);
  std::string callback_definition(const Expr& call, const std::string& name,
                                  const std::vector<std::string>& types);

  // ---- Freestanding C.
  bool is_freestanding() const { return options_.arenas != nullptr; }
  std::string freestanding_preamble() const;
  /// What check_arrays() does, with the arenas too, and with no division of 64 bits.
  void check_spans();
  void narrow_indices();
  /// Declares a temporary, in its arena or on the stack.
  void place(const Buffer& buffer);
  std::string type_name(Type type) override;
  Code operation(Op op, DType type, std::vector<Code> operands) override;
  std::string half_conversion(DType half, bool widen) override;
  std::string count_bits(Op op, int bits) override;
  std::string math_function(std::string_view name) override;

  const CEmitOptions& options_;
  SiteNames sites_;
  std::vector<Var> scalars_;  ///< The sizes and scalar parameters.
  std::string outlined_;
  bool is_outlining_ = false;
  /// These two are by code_without_names().
  std::unordered_map<std::string, size_t> task_numbers_;
  std::unordered_map<std::string, size_t> nest_numbers_;
  std::vector<Nest> nests_;
  std::vector<NestUse> nest_uses_;
  size_t next_kernel_ = 0;
  std::unordered_set<Buffer> on_device_;
  std::map<std::string, std::string> externs_;  ///< From a prototype to the name it is called by.
  std::unordered_set<std::string> plain_externs_;
  std::vector<Expr> callbacks_;
};

}  // namespace loopwright
