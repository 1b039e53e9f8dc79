// Loads and stores whose lanes are not consecutive.
//
// Where the lanes are a scalar base plus constants, they are read as a few *windows* of consecutive
// elements, which are then shuffled. A window lies between the first and the last element that the
// load reads, so it is inside the buffer. Shuffles are quick only within a *group* of 16 bytes, so
// each group has windows of its own, and the groups are put side by side as they are loaded.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "codegen/c/c_vector_emitter.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

/// The most stores that are merged into consecutive ones.
constexpr size_t kMaxInterleaved = 16;
/// Of a longer period, only the phase 0 gets a version.
constexpr int64_t kMaxPhases = 4;

/// AVX-512 shuffles a whole register, unless its lanes are bytes.
int group_lanes(Type type) {
  const int size = size_of(type.dtype);
  return size > 1 && size * type.lanes == 64 ? type.lanes : std::min(type.lanes, 16 / size);
}

/// The starts of windows of `width` that cover `offsets` and end by `span`.
std::vector<int64_t> covering_windows(std::vector<int64_t> offsets, int width, int64_t span) {
  std::erase(offsets, -1);
  std::sort(offsets.begin(), offsets.end());
  if (offsets.empty()) return {0};
  // Ending with the group's own last element makes all groups shuffle alike.
  const int64_t end = offsets.back() - offsets.front() >= width ? offsets.back() + 1 : span;
  std::vector<int64_t> starts;
  for (const int64_t offset : offsets) {
    if (starts.empty() || offset >= starts.back() + width)
      starts.push_back(std::min(offset, end - width));
  }
  return starts;
}

/// Splits a vector of indices into the terms that all lanes share and the others.
void sort_index_terms(const Expr& index, Expr& shared, Expr& varying) {
  if (index.op() == Op::add) {
    for (const Expr& term : index.operands()) sort_index_terms(term, shared, varying);
  } else if (index.op() == Op::broadcast) {
    shared = shared + index.operand(0);
  } else {
    varying = varying.defined() ? varying + index : index;
  }
}

/// The branch of the preprocessor that gathers with an instruction, or nothing. The first Zens do
/// it more slowly than a lane at a time.
std::string hardware_gather(Type type, const std::string& vector) {
  const int size = size_of(type.dtype);
  const int bytes = size * type.lanes;
  if (size < 4 || (bytes != 32 && bytes != 64)) return "";
  const std::string arguments =
      fmt::format("((bits){{0}}, (const void*)(from + at), (steps)lanes, {}, {})",
                  bytes == 64 ? "-1" : "~(bits){0}", size);
  const std::string gcc = fmt::format("gathersiv{}{}i", type.lanes, size == 4 ? 's' : 'd');
  const std::string clang = bytes == 64 ? gcc : size == 4 ? "gatherd_d256" : "gatherd_q256";
  return fmt::format(
      "#if {0} && !defined(__znver1__) && !defined(__znver2__)\n"
      "  typedef {1} bits __attribute__((vector_size({2})));\n"
      "  typedef int steps __attribute__((vector_size({3})));\n"
      "#ifdef __clang__\n  return ({4})__builtin_ia32_{5}{7};\n"
      "#else\n  return ({4})__builtin_ia32_{6}{7};\n#endif\n#else\n",
      bytes == 64 ? "defined(__AVX512F__)" : "defined(__AVX2__)", size == 4 ? "int" : "long long",
      bytes, 4 * type.lanes, vector, clang, gcc, arguments);
}

}  // namespace

Code CVectorEmitter::address(const Buffer& buffer, const Expr& offset) {
  return prefix("&", element(buffer, offset));
}

Code CVectorEmitter::read_bytes(const Buffer& buffer, const Expr& offset, int bytes) {
  const std::string name = fmt::format("lw_read{}", bytes);
  require(name, [&] {
    return fmt::format(
        "static inline {0} {1}(const void* p) {{ {0} r; __builtin_memcpy(&r, p, {2}); return r; "
        "}}\n",
        c_type(unsigned_type(bytes)), name, bytes);
  });
  return c_call(name, {address(buffer, offset)});
}

Code CVectorEmitter::consecutive_load(const Buffer& buffer, const Expr& offset, int lanes) {
  const Type type = {buffer.dtype(), lanes};
  if (held(type) == type)
    return prefix("*", c_cast(type_name(type) + "*", address(buffer, offset)));
  const int bytes = bytes_of(type);
  const Type units = bytes == 8 ? Type(u64, 2) : Type(u32, 4);
  return c_cast(type_name(type), braced(units, {read_bytes(buffer, offset, bytes).text}));
}

void CVectorEmitter::consecutive_store(const Buffer& buffer, const Expr& offset, Type type,
                                       const Code& value) {
  const Code place = address(buffer, offset);
  if (held(type) == type)
    return line(fmt::format("*({}*){} = {};", type_name(type), place.text, value.text));
  const int bytes = bytes_of(type);
  const std::string name = fmt::format("lw_write{}", bytes);
  require(name, [&] {
    return fmt::format("static inline void {}(void* p, {} a) {{ __builtin_memcpy(p, &a, {}); }}\n",
                       name, c_type(unsigned_type(bytes)), bytes);
  });
  const Type units = {unsigned_type(bytes), 16 / bytes};
  line(c_call(name, {place, part(units, {0, 1}, c_cast(type_name(units), value))}).text + ";");
}

Code CVectorEmitter::repeated_load(const Buffer& buffer, const Expr& offset, int count, Type type) {
  const int bytes = count * size_of(buffer.dtype());
  if (bytes >= 16) {
    const Type window = {buffer.dtype(), count};
    return c_cast(type_name(type), resize(window, bytes_of(type) / size_of(window.dtype),
                                          consecutive_load(buffer, offset, count)));
  }
  const Type units = {unsigned_type(bytes), bytes_of(held(type)) / bytes};
  return c_cast(type_name(type), splat(units, read_bytes(buffer, offset, bytes)));
}

Code CVectorEmitter::vector_load(const Expr& load) {
  const Buffer& buffer = load.buffer();
  if (is_contended(buffer)) return lane_by_lane(load);
  const Expr offset = offset_of(buffer, load.operands());
  const std::optional<LinearLanes> linear = as_linear(offset);
  if (linear && linear->step.is_constant(0))
    return splat(load.type(), element(buffer, linear->base));
  if (linear && linear->step.is_constant(1))
    return consecutive_load(buffer, linear->base, load.type().lanes);
  if (std::optional<Code> code = shuffled_load(buffer, offset)) return *code;
  return linear ? lane_by_lane(load) : load_by_phase(load, offset);
}

// The lanes of `x // 2` follow one of two patterns, by whether the first x is even.
Code CVectorEmitter::load_by_phase(const Expr& load, const Expr& offset) {
  const std::optional<Phase> phase = unknown_phase(analyzer(), offset);
  std::vector<Code> versions;
  for (int64_t at = 0; phase && at < (phase->period <= kMaxPhases ? phase->period : 1); ++at) {
    const Analyzer::Frame frame(analyzer());
    analyzer().assume(phase->value == at);
    const std::optional<Code> code = shuffled_load(load.buffer(), offset);
    if (!code) break;
    versions.push_back(*code);
  }
  if (!phase || std::ssize(versions) < phase->period) versions.push_back(gather(load, offset));
  const std::string type = type_name(load.type());
  Code code = versions.back();
  for (int64_t at = std::ssize(versions) - 2; at >= 0; --at)
    code = ternary(expression(phase->value == at), c_cast(type, versions[at]), c_cast(type, code));
  return code;
}

std::optional<Code> CVectorEmitter::shuffled_load(const Buffer& buffer, const Expr& index,
                                                  const std::vector<int64_t>& on) {
  const std::optional<LaneOffsets> found = lane_offsets(analyzer(), index, on);
  if (!found) return std::nullopt;
  const LaneOffsets& lanes = *found;
  const int count = static_cast<int>(lanes.offsets.size());
  const Type type = held({buffer.dtype(), count});
  if (bytes_of(type) < 16 || lanes.span > count * (size_of(type.dtype) < 4 ? 8 : 4))
    return std::nullopt;
  // Two groups that change places are quicker to turn than to read apart.
  if (bytes_of(type) == 32 && lanes.span == count && on.empty() &&
      lanes.offsets.front() == count - 1) {
    const Code whole = consecutive_load(buffer, lanes.base, count);
    return pick(type, {&whole, 1}, {lanes.offsets.begin(), lanes.offsets.end()});
  }
  std::vector<int64_t> offsets = lanes.offsets;
  offsets.resize(type.lanes, -1);
  const int group = group_lanes(type);
  const auto width = static_cast<int>(
      std::min<uint64_t>(group, std::bit_floor(static_cast<uint64_t>(lanes.span))));

  std::vector<std::vector<int64_t>> starts;
  std::vector<int> picks;
  size_t rounds = 0;
  for (auto first = offsets.begin(); first != offsets.end(); first += group) {
    const std::vector<int64_t>& own =
        starts.emplace_back(covering_windows({first, first + group}, width, lanes.span));
    rounds = std::max(rounds, own.size());
    const auto at = static_cast<int>(first - offsets.begin());
    for (int lane = 0; lane < group; ++lane) {
      const int64_t offset = first[lane];
      const auto window = std::find_if(own.begin(), own.end(),
                                       [&](int64_t start) { return offset < start + width; });
      // A short window is repeated, and the copy that holds the lane needs the least moving.
      const int64_t place = at + lane / width * width + offset - *window;
      picks.push_back(offset < 0 ? -1
                                 : static_cast<int>((window - own.begin()) * type.lanes + place));
    }
  }
  if (std::ssize(starts) * std::ssize(starts[0]) > count) return std::nullopt;

  std::vector<Code> sources;
  for (size_t round = 0; round < rounds; ++round) {
    std::vector<int64_t> firsts;
    firsts.reserve(starts.size());
    for (const auto& own : starts) firsts.push_back(own[std::min(round, own.size() - 1)]);
    sources.push_back(side_by_side(buffer, lanes.base, firsts, width, type));
  }
  return pick(type, sources, picks);
}

Code CVectorEmitter::side_by_side(const Buffer& buffer, const Expr& base,
                                  const std::vector<int64_t>& firsts, int width, Type type) {
  const auto steps_by = [&](int64_t step) {
    return std::adjacent_find(firsts.begin(), firsts.end(),
                              [&](int64_t a, int64_t b) { return b - a != step; }) == firsts.end();
  };
  const Type group = {type.dtype, type.lanes / static_cast<int>(firsts.size())};
  if (width == group.lanes && steps_by(width))
    return consecutive_load(buffer, base + firsts[0], type.lanes);
  if (steps_by(0)) return repeated_load(buffer, base + firsts[0], width, type);
  std::vector<Code> windows;
  windows.reserve(firsts.size());
  for (const int64_t first : firsts)
    windows.push_back(repeated_load(buffer, base + first, width, group));
  return join(group, windows);
}

// Each lane gets the word that holds its bits, and shifts it.
std::optional<Code> CVectorEmitter::unpacked_fields(const Expr& expr) {
  const Type words = {u32, expr.type().lanes};
  if (words.lanes < 4 || !fits(words)) return std::nullopt;
  const std::optional<BitFields> fields = as_bit_fields(analyzer(), expr);
  if (!fields || is_contended(fields->load.buffer()) || size_of(fields->load.dtype()) > 2 ||
      fields->width >= 8)
    return std::nullopt;
  const Buffer& buffer = fields->load.buffer();
  const std::optional<LaneOffsets> lanes =
      lane_offsets(analyzer(), offset_of(buffer, fields->load.operands()));
  const int64_t bytes = lanes ? lanes->span * size_of(buffer.dtype()) : 0;
  if (bytes > 8 || !std::has_single_bit(static_cast<uint64_t>(bytes))) return std::nullopt;
  std::vector<int> picks;
  std::vector<std::string> shifts;
  for (int lane = 0; lane < words.lanes; ++lane) {
    const int64_t bit = lanes->offsets[lane] * bits_of(buffer.dtype()) + fields->shifts[lane];
    picks.push_back(bytes == 8 ? lane / 2 * 2 + static_cast<int>(bit / 32) : lane);
    shifts.push_back(std::to_string(bit % 32));
  }
  const Code loaded = repeated_load(buffer, lanes->base, static_cast<int>(lanes->span), words);
  const Code shifted = infix(pick(words, {&loaded, 1}, picks), ">>", braced(words, shifts));
  return c_cast(type_name({i32, words.lanes}),
                infix(shifted, "&", {std::to_string((1 << fields->width) - 1)}));
}

std::optional<CVectorEmitter::Steps> CVectorEmitter::as_steps(const Buffer& buffer,
                                                              const Expr& offset) {
  Expr base = 0;
  Expr varying;
  sort_index_terms(offset, base, varying);
  if (!varying.defined()) return std::nullopt;
  if (lanes_fit(analyzer(), varying, i32)) return Steps{base, in_32_bits(analyzer(), varying)};
  // What is read is inside the buffer.
  if (buffer.rank() != 1 || !analyzer().proves(offset_of(buffer, buffer.shape()) <= INT32_MAX))
    return std::nullopt;
  return Steps{0, in_32_bits(analyzer(), offset)};
}

Code CVectorEmitter::gather(const Expr& load, const Expr& offset) {
  const Type type = load.type();
  const std::optional<Steps> steps =
      type.lanes < 4 ? std::nullopt : as_steps(load.buffer(), offset);
  if (!steps) return lane_by_lane(load);
  const std::string vector = type_name(type);
  const std::string instruction = hardware_gather(type, vector);
  // Indices that are in memory are read from there one by one, which beats the gather of AVX2.
  const Expr& read = steps->lanes.op() == Op::cast ? steps->lanes.operand(0) : steps->lanes;
  if ((instruction.empty() || bytes_of(type) < 64) && read.op() == Op::load)
    return lane_by_lane(load);
  if (!fits(steps->lanes.type())) return by_halves(load);
  const std::string name = "lw_gather_" + suffix(type);
  require(name, [&] {
    std::vector<std::string> lanes(type.lanes);
    for (int lane = 0; lane < type.lanes; ++lane)
      lanes[lane] = fmt::format("from[at + lanes[{}]]", lane);
    return fmt::format(
        "static inline {} {}(const {}* from, int64_t at, {} lanes) {{\n{}  return {};\n{}}}\n",
        vector, name, type_name(type.dtype), type_name(steps->lanes.type()), instruction,
        braced(type, lanes).text, instruction.empty() ? "" : "#endif\n");
  });
  return c_call(name, std::vector{Code{name_of(load.buffer())}, expression(steps->base),
                                  expression(steps->lanes)});
}

std::optional<CVectorEmitter::Interleaving> CVectorEmitter::interleaving_at(
    std::span<const Stmt> statements) {
  const Store* first = statements.front().as<Store>();
  if (first == nullptr || first->value.type().lanes == 1) return std::nullopt;
  const Type type = first->value.type();
  if (bytes_of(held(type)) < 16) return std::nullopt;
  Interleaving result;
  for (const Stmt& stmt : statements.first(std::min(statements.size(), kMaxInterleaved))) {
    const Store* store = stmt.as<Store>();
    if (store == nullptr || store->buffer != first->buffer || store->value.type() != type ||
        store->value.has_effect() || (store != first && reads_storage(store->value, store->buffer)))
      return std::nullopt;
    const Expr offset = broadcast(offset_of(store->buffer, store->indices), type.lanes);
    const std::optional<LinearLanes> linear = as_linear(offset);
    if (!offset.is_pure() || (linear && linear->step.is_constant(1)) ||
        cut(stmt, type.lanes).size() > 1)
      return std::nullopt;
    const std::optional<LaneOffsets> lanes = lane_offsets(analyzer(), offset);
    if (!lanes || lanes->span > type.lanes * static_cast<int64_t>(kMaxInterleaved))
      return std::nullopt;
    if (store == first) result.base = lanes->base;
    const std::optional<int64_t> from = proved_constant(analyzer(), lanes->base - result.base);
    if (!from || *from > INT32_MAX || *from < INT32_MIN) return std::nullopt;
    for (const int64_t own : lanes->offsets) {
      const auto lane = static_cast<int>(result.sources.size());
      if (!result.sources.try_emplace(*from + own, lane).second) return std::nullopt;
    }
    const int64_t span = result.sources.rbegin()->first - result.sources.begin()->first + 1;
    if (span == std::ssize(result.sources)) return result;
  }
  return std::nullopt;
}

bool CVectorEmitter::reads_storage(const Expr& expr, const Buffer& buffer) const {
  bool found = false;
  walk(expr, [&](const Expr& inner) {
    found |= inner.op() == Op::load && views().owner(inner.buffer()) == views().owner(buffer);
  });
  return found;
}

// The reverse of a shuffled load: each run of elements comes from one group of the values, and one
// shuffle makes a run for every group.
size_t CVectorEmitter::interleaved_stores(std::span<const Stmt> statements) {
  const std::optional<Interleaving> found = interleaving_at(statements);
  if (!found) return 0;
  const Store& first = *statements.front().as<Store>();
  const Type type = first.value.type();
  const int group = group_lanes(type);
  const size_t count = found->sources.size() / type.lanes;
  std::vector<std::vector<int64_t>> runs(type.lanes / group);
  std::vector<std::vector<int>> picks(count, std::vector<int>(type.lanes));
  for (auto at = found->sources.begin(); at != found->sources.end();) {
    const int own = at->second % type.lanes / group;
    runs[own].push_back(at->first);
    for (int lane = 0; lane < group; ++lane, ++at) {
      if (at->second % type.lanes / group != own) return 0;
      picks[runs[own].size() - 1][own * group + lane] = at->second;
    }
  }
  std::vector<Code> values;
  for (const Stmt& stmt : statements.first(count)) {
    const Var value("lanes", type);
    define(value, slice(stmt.as<Store>()->value, {0, type.lanes}));
    values.push_back({name_of(value)});
  }
  for (size_t round = 0; round < count; ++round) {
    const Var mixed("mixed", type);
    define(mixed, stand_in(type, pick(type, values, picks[round])));
    for (int own = 0; own < std::ssize(runs); ++own) {
      consecutive_store(first.buffer, found->base + runs[own][round], {type.dtype, group},
                        part(type, {own * group, group}, {name_of(mixed)}));
    }
  }
  return count;
}

}  // namespace loopwright
