#pragma once

#include <deque>
#include <string>
#include <vector>

#include "fuzz/schedules/dice.h"
#include "ir/function.h"

namespace loopwright::fuzz {

/// A number, or a size with the greatest value that it is run at.
struct Extent {
  std::string text;
  int most = 1;
  bool is_symbolic = false;

  bool operator==(const Extent&) const = default;
};
using Extents = std::vector<Extent>;

Extent fixed(int value);
/// The greatest number of elements.
int64_t volume(const Extents& shape);

/// What the elements of an array may be.
enum class Values : uint8_t {
  any,      ///< The same bits under every schedule, but for the signs of zeros and NaNs.
  small,    ///< Also -1, 0, 1 or not finite, so that a sum of products is exact in any order.
  indices,  ///< From 0 to below `limit`.
  rounded,  ///< From a math function or an inexact sum. No stage reads these.
};

struct Array {
  std::string name;
  DType type;
  Extents shape;
  Values values = Values::any;
  Extent limit = {};
  bool is_input = false;
  bool is_read = false;
  bool is_param = false;
};

/// An iterator of a block.
struct Axis {
  std::string name;
  Extent extent;
  char kind = 'S';
};
using Axes = std::vector<Axis>;

Extents extents_of(const Axes& axes);
/// As "t0[v0, v1]".
std::string element(const Array& array, const Axes& axes);

/// A program that is being written.
class Draft {
 public:
  /// `suffix` ends the names of its arrays and sizes.
  Draft(Dice& dice, std::string suffix, bool respells);

  /// Whether its stages take other forms than the plainest.
  bool respells() const { return respells_; }

  /// One of the few extents that the program's arrays share.
  Extent extent() { return dice_.pick(extents_); }
  /// One of those that is at most `most`, or else a small number.
  Extent extent_up_to(int64_t most);
  /// Mostly the program's own.
  DType type() { return dice_.one_in(4) ? any_type() : type_; }
  DType any_type();

  Array& input(DType type, Extents shape, Values values = Values::any);
  /// Other stages may read it once it has been passed to publish().
  Array& result(DType type, Extents shape, Values values = Values::any);
  void publish(Array& array);
  /// Oldest first.
  const std::vector<Array*>& readable() const { return readable_; }

  /// Adds a nest with a loop for each axis. `init` and `body` are lines.
  void block(const Array& written, const Axes& axes, const std::vector<std::string>& body,
             const std::vector<std::string>& init = {});

  /// Makes parameters of the results that nothing reads, and of some others.
  std::string finish();
  /// In order. Valid after finish(), as are the sizes.
  std::vector<Array> params() const;
  const Extents& sizes() const { return sizes_; }

 private:
  void bare_nest(const Axes& axes, const std::vector<std::string>& body,
                 const std::vector<std::string>& init);

  Dice& dice_;
  std::string suffix_;
  bool respells_;
  DType type_;
  Extents extents_;
  Extents sizes_;
  std::deque<Array> arrays_;
  std::vector<Array*> readable_;
  std::string stages_;
  int blocks_ = 0;
};

}  // namespace loopwright::fuzz
