#pragma once

#include <map>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "codegen/c/c_emitter.h"
#include "codegen/c/c_vector_emitter.h"
#include "ir/instructions/bounds_check.h"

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

  /// `head(items)tail`, with one item a line if they do not fit on one.
  static std::string listed(std::string_view head, const std::vector<std::string>& items,
                            std::string_view tail = "");

  void statement(const Stmt& stmt) override;
  void for_loop(const Stmt& stmt, const For& loop);

  // ---- Functions.
  /// A pointer is restrict unless another in `params` is into the same storage.
  Interface interface_of(const std::vector<Param>& params, const Stmt& code);
  /// Declares `args`, with the address of a copy of each value, so that the values themselves can
  /// stay in registers. A buffer is the address itself, unless `indirect`. `last` is one more.
  void pack(const std::vector<Param>& params, bool indirect, const std::string& last = "");
  void hand_over_results();

  // ---- Checks.
  Code expression(const Expr& expr) override;
  void check_facts();
  /// That each is aligned, and that one which is written overlaps nothing.
  void check_arrays();
  void refuse_if(const std::string& condition, const std::string& message);

  // ---- Parallel loops.
  /// The variables and buffers that `stmt` takes from outside, under distinct names.
  std::vector<Param> captures(const Stmt& stmt);
  /// The loop becomes a function over a range of its iterations. A heap buffer of its body becomes
  /// a slice for each worker, allocated once around it.
  void parallel_loop(For loop);
  /// Returns the variable that holds the bytes of one slice, a whole number of cache lines.
  Var allocate_slices(const Buffer& buffer);
  /// Writes the loop's function and its task, packs their arguments, and returns the task's name.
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

  // ---- Extern functions.
  Code extern_call(const Expr& call) override;
  bool is_callback(const Expr& call) const;
  /// The call gives the function's type. One that is called with several types, as printf may be,
  /// is declared once for each, under an alias.
  std::string declare_extern(const Expr& call);
  std::string callback_definition(const Expr& call, const std::string& name,
                                  const std::vector<std::string>& types);

  const CEmitOptions& options_;
  const CheckSites sites_;
  std::string outlined_;
  int task_count_ = 0;
  bool in_task_ = false;
  size_t next_kernel_ = 0;
  std::unordered_set<Buffer> on_device_;
  std::map<std::string, std::string> externs_;  ///< From a prototype to the name it is called by.
  std::unordered_set<std::string> plain_externs_;
  std::vector<Expr> callbacks_;
};

}  // namespace loopwright
