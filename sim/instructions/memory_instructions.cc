#include <bit>
#include <cmath>
#include <cstring>

#include "sim/instructions/numbers.h"
#include "sim/instructions/place.h"

namespace loopwright::sim {
namespace {

static_assert(std::endian::native == std::endian::little, "device memory is read in place");

using Kind = Access::Kind;

uint64_t window_of(Space space) {
  if (space == Space::shared || space == Space::cluster) return kSharedWindow;
  return space == Space::local ? kLocalWindow : 0;
}

/// Calls `action` with a value of the integer type that moves `type` to and from memory.
template <class Action>
void with_storage(Type type, Action action) {
  switch (size_of(type)) {
    case 1:
      return is_signed(type) ? action(int8_t{}) : action(uint8_t{});
    case 2:
      return is_signed(type) ? action(int16_t{}) : action(uint16_t{});
    case 4:
      return is_signed(type) ? action(int32_t{}) : action(uint32_t{});
    default:
      return action(uint64_t{});
  }
}

void acquire(Warp& warp, Mask lanes, const Pointers& pointers) {
  warp.note_poll();
  for (const uint32_t lane : Lanes{lanes}) {
    warp.launch.timeline.read_atomic(warp.block.order, warp.thread(lane), pointers[lane]);
  }
}

void release(Warp& warp, Mask lanes, const Pointers& pointers, Semantics semantics) {
  for (const uint32_t lane : Lanes{lanes}) {
    warp.launch.timeline.write_atomic(warp.block.order, warp.thread(lane), pointers[lane],
                                      semantics, false);
  }
}

/// Passes the doubts about loaded bytes on to the `results`, of `size` bytes each.
void add_doubts(Warp& warp, const Unwritten& unwritten, const std::vector<Slot>& results,
                size_t size) {
  for (size_t i = 0; i < results.size(); ++i) {
    Doubt doubt = {0, unwritten.doubt.read, 0};
    for (const uint32_t lane : Lanes{unwritten.doubt.lanes}) {
      const uint32_t bytes = unwritten.bytes[lane] >> i * size & ((1U << size) - 1);
      if (bytes != 0) doubt.lanes |= lane_bit(lane);
      doubt.bytes |= bytes;
    }
    // A narrow load may extend its sign.
    if (size < sizeof(uint32_t)) doubt.bytes = UINT8_MAX;
    if (size == sizeof(uint32_t)) doubt.bytes |= 0xf0;
    warp.doubts().add(results[i], doubt);
  }
}

void load(Decoder& d) {
  Place place = take_place(d, Kind::read, 1);
  const Type type = d.take_type();
  const std::vector<Slot> results = d.targets(0, take_vector(d, type, place.access));
  with_storage(type, [&](auto sample) {
    d.emit([place, results](Warp& warp, Mask lanes) {
      Unwritten unwritten;
      Place source = place;
      source.access.unwritten = &unwritten;
      const Pointers pointers = source.resolve(warp, lanes);
      for (size_t i = 0; i < results.size(); ++i) {
        Row& result = warp.out(results[i]);
        for_lanes(lanes, [&](size_t lane) {
          decltype(sample) value;
          std::memcpy(&value, pointers[lane] + i * sizeof value, sizeof value);
          result[lane] = to_bits(value);
        });
      }
      if (unwritten.doubt.lanes != 0)
        add_doubts(warp, unwritten, results, sizeof(decltype(sample)));
      if (place.access.atomic) acquire(warp, lanes, pointers);
    });
  });
}

void store(Decoder& d) {
  if (d.take("async")) return decode_async_store(d);
  Place place = take_place(d, Kind::write, 0);
  const Type type = d.take_type();
  const std::vector<Slot> values = d.sources(1, take_vector(d, type, place.access), type);
  with_storage(type, [&](auto sample) {
    d.emit([place, values](Warp& warp, Mask lanes) {
      constexpr size_t kSize = sizeof(decltype(sample));
      LaneBytes data;
      for (size_t i = 0; i < values.size(); ++i) {
        const Row& value = warp.in(values[i]);
        for (const uint32_t lane : Lanes{lanes})
          std::memcpy(&data[lane][i * kSize], &value[lane], kSize);
      }
      Place target = place;
      target.access.data = &data;
      const Pointers pointers = target.resolve(warp, lanes);
      if (place.access.atomic) release(warp, lanes, pointers, place.semantics);
    });
  });
}

uint64_t update_floats(Update update, Type type, uint64_t a, uint64_t b) {
  if (is_pair(type)) {
    const Type half = element_of(type);
    return update_floats(update, half, a, b) | update_floats(update, half, a >> 16, b >> 16) << 16;
  }
  const double x = to_double(type, a), y = to_double(type, b);
  if (update == Update::add) return from_double(type, x + y);
  return from_double(type, update == Update::min ? std::fmin(x, y) : std::fmax(x, y));
}

void atomic(Decoder& d) {
  const size_t first = d.opcode() == "atom" ? 1 : 0;
  const Slot result = first == 1 ? d.target() : d.temporary();
  Place place = take_place(d, Kind::update, first);
  const Update update = take_update(d);
  const Type type = d.take_type();
  if (!is_integer(type) && update != Update::add) d.fail_unsupported();
  place.access.size = size_of(type);
  // Clearing bits is how a part of a word is first written, and only whole bytes are tracked.
  place.access.may_be_unwritten = update == Update::exchange || update == Update::bit_and;
  const Slot operand = d.source(first + 1, type);
  const Slot replacement = update == Update::swap_if ? d.source(first + 2, type) : operand;
  d.emit([=](Warp& warp, Mask lanes) {
    place.update(warp, lanes, [&](uint32_t lane, uint64_t old) {
      const uint64_t value =
          updated(update, type, old, warp.in(operand)[lane], warp.in(replacement)[lane]);
      warp.out(result)[lane] = old;
      return value;
    });
  });
}

void fence_proxy(Decoder& d) {
  const std::optional<size_t> kind =
      d.take_one({"async", "async::generic", "alias", "tensormap::generic"});
  if (!kind) d.fail_unsupported();
  d.take_one({"release", "acquire"});
  while (d.take_one({"sync_restrict::shared::cta", "sync_restrict::shared::cluster", "cta",
                     "cluster", "gpu", "sys"})) {
    continue;
  }
  if (*kind >= 2) {
    if (d.count() > 0) d.operand(1);
    return;
  }
  const Space space = d.take_space();
  ProxyFences::Spaces spaces = space == Space::global ? ProxyFences::kGlobal : ProxyFences::kShared;
  if (space == Space::generic) spaces = ProxyFences::kBoth;
  d.emit([spaces](Warp& warp, Mask lanes) {
    Launch& launch = warp.launch;
    launch.proxy_fences.add(launch.timeline, warp.block.order, warp.index, lanes, spaces);
  });
}

void fence(Decoder& d) {
  if (d.take("proxy")) return fence_proxy(d);
  // These forms order only some accesses. Here they order all.
  d.take_one({"mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
  const bool acquires_only = d.take_one({"sc", "acq_rel", "release", "acquire"}) == 3U;
  const size_t scope = d.require_one({"cta", "cluster", "gl", "gpu", "sys"});
  if (acquires_only) return;
  d.linker.need(scope <= 1 ? Reach::cluster : Reach::device);
  d.emit([=](Warp& warp, Mask lanes) {
    for (const uint32_t lane : Lanes{lanes}) {
      warp.launch.timeline.fence(warp.block.order, warp.thread(lane), scope == 0);
    }
  });
}

void convert_address(Decoder& d) {
  const bool from_generic = d.take("to");
  const Space space = d.take_space();
  // Compilers may keep only 32 bits of the address of a parameter.
  const bool widens = space == Space::param && !from_generic;
  const uint64_t window = widens ? DeviceMemory::kParameters : window_of(space);
  d.require_one({"u64"});
  const uint64_t kept = window == 0 ? UINT64_MAX : UINT32_MAX;
  const uint64_t added = from_generic ? 0 : window;
  d.map(
      d.target(), [=](uint64_t a) { return (a & kept) + added; }, d.source(1));
}

void test_space(Decoder& d) {
  const auto test = [window = window_of(d.take_space())](uint64_t a) {
    return window == 0 ? a >= kGlobalWindow : a >> 32 == window >> 32;
  };
  d.map(d.target(), test, d.source(1));
}

void prefetch(Decoder& d) {
  d.take_space();
  d.take_one({"L1", "L2", "tensormap"});
  d.take_cache_hints();
  d.address(0);
}

/// There is no cache, so any policy will do.
void create_policy(Decoder& d) {
  while (d.take_one({"fractional", "range", "global", "cvt", "L2"})) continue;
  d.take_cache_hints();
  d.require_one({"b64"});
  d.copy(d.target(), d.constant(0));
  d.operand(d.count() - 1);
}

constexpr Opcode kMemoryOpcodes[] = {
    {"ld", load},
    {"ldu", load},
    {"st", store},
    {"atom", atomic},
    {"red", atomic},
    {"fence", fence},
    {"membar", fence},

    {"cvta", convert_address},
    {"isspacep", test_space},
    {"prefetch", prefetch},
    {"createpolicy", create_policy},
};

}  // namespace

size_t take_vector(Decoder& d, Type type, Access& access) {
  const std::optional<size_t> choice = d.take_one({"v2", "v4", "v8"});
  const uint32_t count = choice ? 2U << *choice : 1;
  access.size = count * size_of(type);
  if (access.size > kMaxAccessBytes) d.fail_unsupported();
  return count;
}

Update take_update(Decoder& d) {
  d.take("noftz");
  return static_cast<Update>(
      d.require_one({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"}));
}

uint64_t updated(Update update, Type type, uint64_t old, uint64_t operand, uint64_t replacement) {
  if (!is_integer(type) && update <= Update::max) return update_floats(update, type, old, operand);
  const uint32_t relation = with_extend(type, [&](auto x) { return relate(x(old), x(operand)); });
  switch (update) {
    // clang-format off
    case Update::add: return old + operand;
    case Update::min: return relation == kLess ? old : operand;
    case Update::max: return relation == kLess ? operand : old;
    case Update::inc: return relation == kLess ? old + 1 : 0;
    case Update::dec: return old == 0 || relation == kGreater ? operand : old - 1;
    case Update::bit_and: return old & operand;
    case Update::bit_or: return old | operand;
    case Update::bit_xor: return old ^ operand;
    case Update::exchange: return operand;
    default: return relation == kEqual ? replacement : old;
      // clang-format on
  }
}

Place take_place(Decoder& d, Kind kind, size_t operand) {
  Place place = {.access = {.kind = kind, .space = d.take_space()}, .address = d.address(operand)};
  Access& access = place.access;
  if (access.space == Space::cluster) {
    d.linker.need_hopper();
    access.space = Space::shared;
    access.in_cluster = true;
  } else if (access.space == Space::param) {
    // The parameters of calls are on the stack; only the kernel's own are elsewhere.
    access.may_be_unwritten = true;
    const Space fallback = d.linker.in_kernel() ? Space::param : Space::local;
    access.space = place.address.space.value_or(fallback);
  } else if (access.space == Space::generic && place.address.space) {
    access.space = *place.address.space;
  }
  place.semantics.releases = d.take_one({"release", "acq_rel"}).has_value();
  access.atomic = d.take_one({"volatile", "relaxed", "acquire"}) || place.semantics.releases ||
                  kind == Kind::update;
  const size_t scope = d.take_one({"cta", "cluster", "gpu", "sys"}).value_or(2);
  place.semantics.block_scope = scope == 0;
  if (place.semantics.releases) {
    d.linker.need(scope <= 1 || d.opcode() == "mbarrier" ? Reach::cluster : Reach::device);
  }
  d.take("weak");
  d.take_cache_hints();
  return place;
}

std::span<const Opcode> memory_opcodes() { return kMemoryOpcodes; }

}  // namespace loopwright::sim
