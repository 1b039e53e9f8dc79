#pragma once

#include <variant>
#include <vector>

#include "handles.h"
#include "index_map.h"

namespace loopwright {

namespace python {
struct Node;
}

namespace detail {

/// A lambda of a schedule file that is being run. It is read when a step takes it, as only the step
/// says how many indices a starred parameter stands for.
struct UnreadLambda {
  const python::Node* syntax;
  std::optional<size_t> count;  ///< Of its indices, if the file gives it.
};

}  // namespace detail

/// An argument or a result of a primitive, from C++, a schedule file or a trace.
class Value {
 public:
  using List = std::vector<Value>;

  /// None.
  Value() = default;
  /// A list becomes a List, so that there is one way to hold it.
  Value(const Attribute& data);
  template <std::integral T>
  Value(T number) : data_(Attribute(number)) {}
  Value(double number) : data_(Attribute(number)) {}
  Value(std::string text) : data_(Attribute(std::move(text))) {}
  Value(const char* text) : data_(Attribute(text)) {}
  Value(LoopRef loop) : data_(std::move(loop)) {}
  Value(BlockRef block) : data_(std::move(block)) {}
  Value(Sample sample) : data_(sample) {}
  Value(IndexMap map) : data_(std::move(map)) {}
  Value(detail::UnreadLambda lambda) : data_(lambda) {}
  Value(List items) : data_(std::move(items)) {}
  Value(const StmtRef& stmt);
  Value(const BufferRef& buffer);
  Value(const Factor& factor) : Value(factor.number ? Value(*factor.number) : Value()) {}

  template <class Items>
  static Value list(const Items& items) {
    return List(items.begin(), items.end());
  }

  /// Null if it holds something else.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&data_);
  }
  /// The loops, blocks or samples of a list. Throws if it is no list of those.
  template <class Handle>
  std::vector<Handle> items() const {
    if (as<List>() == nullptr) throw_wrong_items();
    std::vector<Handle> handles;
    for (const Value& item : *as<List>()) {
      if (item.as<Handle>() == nullptr) throw_wrong_items();
      handles.push_back(*item.as<Handle>());
    }
    return handles;
  }
  bool is_none() const { return is(Attribute::Kind::none); }
  /// Of an integer or a sample.
  std::optional<int64_t> integer() const;
  /// Null if it is no string.
  const std::string* text() const;
  /// It as plain data; nothing if it holds a loop, a block or a map.
  std::optional<Attribute> attribute() const;
  /// For messages: a loop's or a block's name, a literal, or what kind of thing it is.
  std::string describe() const;

 private:
  [[noreturn]] void throw_wrong_items() const;
  bool is(Attribute::Kind kind) const {
    return as<Attribute>() != nullptr && as<Attribute>()->kind() == kind;
  }

  std::variant<Attribute, LoopRef, BlockRef, Sample, IndexMap, detail::UnreadLambda, List> data_;
};

}  // namespace loopwright
