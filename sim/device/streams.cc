#include "sim/device/streams.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "runtime/error.h"

namespace loopwright::sim {
namespace {

void merge(StreamClock& into, const StreamClock& from) {
  for (const auto& [stream, ticket] : from) into[stream] = std::max(into[stream], ticket);
}

bool covers(const StreamClock& clock, uint64_t stream, uint64_t ticket) {
  const auto found = clock.find(stream);
  return found != clock.end() && found->second >= ticket;
}

std::string describe(uint64_t stream) {
  return stream == StreamOrder::kDefault ? "the default stream" : fmt::format("stream {}", stream);
}

}  // namespace

uint64_t StreamOrder::create(bool blocking) {
  return streams_.emplace(streams_.size(), Stream{blocking}).first->first;
}

const StreamClock& StreamOrder::enqueue(uint64_t stream) {
  Stream& own = streams_.at(stream);
  merge(own.clock, complete_);
  if (stream == kDefault) {
    for (const auto& [id, other] : streams_) {
      if (other.blocking) merge(own.clock, other.clock);
    }
  } else if (own.blocking) {
    merge(own.clock, streams_.at(kDefault).clock);
  }
  ++own.clock[stream];
  return own.clock;
}

void StreamOrder::use(uint64_t stream, Region& region, Extent extent, bool writes,
                      std::string_view work) {
  if (extent.empty()) return;
  const StreamClock& clock = streams_.at(stream).clock;
  for (const StreamUse& past : region.uses) {
    if (!(writes || past.writes) || !past.extent.overlaps(extent)) continue;
    if (covers(clock, past.stream, past.ticket)) continue;
    throw Error(
        ErrorCode::fault,
        fmt::format("race between streams: {} on {} {} {}, which work on {} may still be {}", work,
                    describe(stream), writes ? "writes" : "reads", region.name,
                    describe(past.stream), past.writes ? "writing" : "reading"))
        .with_help("use one stream, or synchronize the first before using the second");
  }
  // Unfinished uses of one kind on one stream are kept as one.
  std::erase_if(region.uses, [&](const StreamUse& past) {
    if (covers(complete_, past.stream, past.ticket)) return true;
    if (past.stream != stream || past.writes != writes) return false;
    extent.add(past.extent);
    return true;
  });
  region.uses.push_back({stream, clock.at(stream), writes, extent});
}

void StreamOrder::hold(uint64_t stream, const StreamClock& point) {
  merge(streams_.at(stream).clock, point);
}

void StreamOrder::wait(const StreamClock& point) { merge(complete_, point); }

void StreamOrder::wait_for_all() {
  for (const auto& [id, stream] : streams_) wait(stream.clock);
}

bool StreamOrder::is_complete(const StreamClock& point) const {
  return std::all_of(point.begin(), point.end(),
                     [&](const auto& part) { return covers(complete_, part.first, part.second); });
}

}  // namespace loopwright::sim
