#pragma once

// Work runs as soon as it is queued, and the order that a real device would guarantee is checked
// instead: two pieces of work that touch the same bytes, one writing, must be on one stream, or be
// separated by the default stream, by an event or by a wait on the host.

#include <cstdint>
#include <map>
#include <string_view>

#include "sim/execute/memory.h"

namespace loopwright::sim {

/// For each stream, the number of its pieces of work that come before some point.
using StreamClock = std::map<uint64_t, uint64_t>;

class StreamOrder {
 public:
  static constexpr uint64_t kDefault = 0;

  /// A `blocking` stream takes turns with the default stream.
  uint64_t create(bool blocking);
  /// Begins a piece of work on `stream`, and gives the point at which it is complete.
  const StreamClock& enqueue(uint64_t stream);
  /// Notes that the work last begun on `stream` touches `extent`. Throws Error(fault) for a race.
  void use(uint64_t stream, Region& region, Extent extent, bool writes, std::string_view work);

  /// Later work on `stream` comes after `point`.
  void hold(uint64_t stream, const StreamClock& point);

  /// The host waits.
  void wait(const StreamClock& point);
  void wait_for_all();
  bool is_complete(const StreamClock& point) const;

 private:
  struct Stream {
    bool blocking = true;
    StreamClock clock;
  };

  std::map<uint64_t, Stream> streams_ = {{kDefault, {}}};
  StreamClock complete_;
};

}  // namespace loopwright::sim
