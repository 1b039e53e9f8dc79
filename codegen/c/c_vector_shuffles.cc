// Vector code that moves data between lanes, which the C compilers would do a lane at a time.

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "codegen/c/c_vector_operations.h"

namespace loopwright {

Code CVectorOperations::shuffle(Type from, std::vector<int> lanes, const Code& a, const Code& b) {
  const Type source = held(from);
  const Type to = held({from.dtype, static_cast<int>(lanes.size())});
  lanes.resize(to.lanes, -1);
  for (int at = 0; at < to.lanes; ++at) {
    int& lane = lanes[at];
    lane = lane < 0 ? at % source.lanes : lane / from.lanes * source.lanes + lane % from.lanes;
  }
  const size_t number = shuffles_.try_emplace(lanes, shuffles_.size()).first->second;
  const std::string name = fmt::format("lw_shuffle{}_{}", number, suffix(source));
  return helper(name, to, std::vector{source, source}, std::vector{a, b}, [&] {
    const std::string numbers = absl::StrJoin(lanes, ", ");
    const auto element = [&](std::string* text, int lane) {
      *text += fmt::format("{}[{}]", "ab"[lane / source.lanes], lane % source.lanes);
    };
    const std::string older =
        to == source
            ? fmt::format("__builtin_shuffle(a, b, ({}){{{}}})", type_name(mask_type(to)), numbers)
            : fmt::format("({}){{{}}}", type_name(to), absl::StrJoin(lanes, ", ", element));
    return fmt::format(
        "#if defined(__clang__) || __GNUC__ >= 12\nreturn __builtin_shufflevector(a, b, {});\n"
        "#else\nreturn {};\n#endif",
        numbers, older);
  });
}

Code CVectorOperations::pick(Type type, std::span<const Code> sources,
                             const std::vector<int>& lanes) {
  std::vector<int> used;
  for (int source = 0; source < std::ssize(sources); ++source) {
    const auto is_its = [&](int lane) { return lane >= 0 && lane / type.lanes == source; };
    if (std::any_of(lanes.begin(), lanes.end(), is_its)) used.push_back(source);
  }
  // Where each lane is in what has been merged so far.
  std::vector<int> places(lanes.size(), -1);
  const auto take = [&](int source, int offset) {
    for (size_t at = 0; at < lanes.size(); ++at) {
      if (lanes[at] >= 0 && lanes[at] / type.lanes == source)
        places[at] = offset + lanes[at] % type.lanes;
    }
  };
  Code merged = sources[used.front()];
  take(used.front(), 0);
  if (used.size() == 1) {
    for (int at = 0; at < type.lanes; ++at) {
      if (places[at] >= 0 && places[at] != at)
        return shuffle(type, places, merged, braced(type, {"0"}));
    }
  }
  for (const int source : std::span(used).subspan(1)) {
    take(source, type.lanes);
    merged = shuffle(type, places, merged, sources[source]);
    for (int at = 0; at < type.lanes; ++at) places[at] = places[at] < 0 ? -1 : at;
  }
  return merged;
}

Code CVectorOperations::part(Type from, LaneRange lanes, const Code& value) {
  if (lanes.count == from.lanes) return value;
  if (lanes.count == 1)
    return {fmt::format("{}[{}]", value.at_least(Binding::primary), lanes.first)};
  if (held({from.dtype, lanes.count}) == held(from)) {
    if (lanes.first == 0) return value;
    // A rotation is one instruction.
    const Type whole = held(from);
    std::vector<int> taken(whole.lanes);
    for (int lane = 0; lane < whole.lanes; ++lane) taken[lane] = (lanes.first + lane) % whole.lanes;
    return shuffle(whole, taken, value, braced(whole, {"0"}));
  }
  const Type half = {from.dtype, from.lanes / 2};
  const int which = lanes.first / half.lanes;
  const std::string name = fmt::format("lw_{}_{}", which == 0 ? "low" : "high", suffix(from));
  const Code chosen = helper(name, half, {&from, 1}, {&value, 1}, [&] {
    return fmt::format("const union {{ {} whole; {} halves[2]; }} u = {{a}};\nreturn u.halves[{}];",
                       type_name(from), type_name(half), which);
  });
  return part(half, {lanes.first % half.lanes, lanes.count}, chosen);
}

Code CVectorOperations::join(Type from, std::span<const Code> parts) {
  const int count = static_cast<int>(parts.size());
  const Type to = {from.dtype, from.lanes * count};
  if (count == 1) return parts[0];
  if (from.lanes == 1) {
    std::vector<std::string> lanes;
    for (const Code& lane : parts) lanes.push_back(lane.text);
    return braced(to, lanes);
  }
  const Type half = {from.dtype, to.lanes / 2};
  const std::vector<Code> halves = {join(from, parts.first(count / 2)),
                                    join(from, parts.last(count / 2))};
  return helper("lw_join_" + suffix(half), to, std::vector{half, half}, halves, [&] {
    if (held(half) != half) {
      // Each half moves as one integer.
      const Type units = {unsigned_type(bytes_of(half)), 16 / bytes_of(half)};
      std::vector<int> lanes(units.lanes);
      for (int lane = 0; lane < units.lanes; ++lane)
        lanes[lane] = lane / 2 + lane % 2 * units.lanes;
      const std::string name = type_name(units);
      return returned(
          c_cast(type_name(to), shuffle(units, lanes, c_cast(name, {"a"}), c_cast(name, {"b"}))));
    }
    std::vector<int> lanes(to.lanes);
    std::iota(lanes.begin(), lanes.end(), 0);
    std::string portable = returned(shuffle(half, lanes, {"a"}, {"b"}));
    if (bytes_of(half) < 16) return portable;
    const std::string text = bytes_of(to) == 64   ? "vinserti64x4 $1, %2, %g1, %0"
                             : is_float(to.dtype) ? "vinsertf128 $1, %2, %t1, %0"
                                                  : "vinserti128 $1, %2, %t1, %0";
    return first_of({x86_for_gcc(to, text)}, to, 2, portable);
  });
}

Code CVectorOperations::resize(Type from, int lanes, const Code& value) {
  if (lanes <= from.lanes) return part(from, {0, lanes}, value);
  if (from.lanes == 1) return splat({from.dtype, lanes}, value);
  if (held({from.dtype, lanes}) == held(from)) return value;
  // The lanes are repeated, since others might hold subnormals, which are slow.
  const Type to = {from.dtype, lanes};
  return helper(fmt::format("lw_{}_of_{}", suffix(to), suffix(from)), to, {&from, 1}, {&value, 1},
                [&] { return returned(join(from, std::vector<Code>(lanes / from.lanes, {"a"}))); });
}

}  // namespace loopwright
