#pragma once

#include <memory>
#include <string>

#include "../runtime/tensor.h"
#include "buffer.h"

namespace loopwright {

/// A dense buffer that no program may write, with its elements. It is a handle, and any number of
/// functions may list it. The elements must not change while a kernel that uses them lives.
class Constant {
 public:
  /// What text and JSON say of the elements.
  enum class Kind : uint8_t {
    held,    ///< They spell them out.
    memory,  ///< Nothing. See with_constants() and save_module().
    file,    ///< They name the file.
  };

  /// Holds a copy of the elements.
  static Constant copy_of(std::string name, const Tensor& data);
  /// Shares the elements of a contiguous tensor on the CPU.
  static Constant over(std::string name, const Tensor& data);
  /// Maps a .npy file into memory, as map_npy() does.
  static Constant from_file(std::string name, const std::string& path,
                            DType expected = DType::none);
  /// One in memory whose elements are still to be given.
  static Constant unbound(std::string name, DType dtype, const Tensor::Shape& shape);

  Kind kind() const { return state_->kind; }
  const Buffer& buffer() const { return state_->buffer; }
  const std::string& name() const { return buffer().name(); }
  Tensor::Shape shape() const;
  bool is_bound() const { return state_->data.defined(); }
  /// Read-only. Throws unless is_bound().
  const Tensor& data() const;
  /// The absolute path, or nothing if the kind is another.
  const std::string& file() const { return state_->file; }

 private:
  struct State {
    Kind kind;
    Buffer buffer;
    Tensor data = {};
    std::string file = {};
  };
  explicit Constant(State state) : state_(std::make_shared<const State>(std::move(state))) {}

  std::shared_ptr<const State> state_;
};

}  // namespace loopwright
