// The PTX and the data that probes are made of.

#include <fmt/core.h>

#include <map>
#include <random>

#include "kit/probes/probe.h"

namespace loopwright::kit {
namespace {

struct Format {
  int bits;
  int exponent_bits = 0;  ///< An integer has none.
};

Format format_of(std::string_view type) {
  static const std::map<std::string_view, Format> floats = {
      {"e4m3", {8, 4}}, {"e5m2", {8, 5}},  {"f16", {16, 5}}, {"bf16", {16, 8}},
      {"f32", {32, 8}}, {"tf32", {32, 8}}, {"f64", {64, 11}}};
  const auto found = floats.find(type);
  return found != floats.end() ? found->second : Format{std::stoi(std::string(type.substr(1)))};
}

uint64_t draw(const Format& format, Spread spread, std::mt19937_64& random) {
  const uint64_t bits = random();
  const uint64_t sign = uint64_t{1} << (format.bits - 1);
  const uint64_t kind = spread == Spread::moderate ? 0 : random() % 4;
  if (format.exponent_bits == 0) {
    const uint64_t edges[] = {0, 1, ~uint64_t{0}, sign, sign - 1, sign + 1};
    return kind == 3 ? edges[bits % std::size(edges)] : kind == 2 ? bits % 70 : bits;
  }
  const uint64_t unit = sign >> format.exponent_bits;
  const uint64_t one = (sign / 2 - 1) / unit * unit;
  const uint64_t infinity = sign - unit;
  const uint64_t near_one = one + (random() % 8 - 4) * unit + bits % unit;
  const uint64_t edges[] = {0,        1,        unit - 1,     unit,
                            one,      one + 1,  one - unit,   infinity - 1,
                            infinity, sign - 1, infinity + 1, one + unit / 2};
  // Clearing the low bits makes ties for the conversions that drop them.
  const uint64_t sizes[] = {near_one, bits % sign, near_one & ~((unit >> random() % 12) - 1) % sign,
                            edges[random() % std::size(edges)]};
  return sizes[kind] % sign | (bits & sign);
}

}  // namespace

std::string elements(std::string_view type, size_t bytes, Spread spread, uint64_t seed) {
  const Format format = format_of(type);
  std::mt19937_64 random(seed);
  std::string data;
  while (data.size() < bytes) {
    const uint64_t bits = draw(format, spread, random);
    data.append(reinterpret_cast<const char*>(&bits), format.bits / 8);
  }
  return data;
}

std::string kernel_around(const Probe& probe, std::string_view body, int shared_bytes,
                          std::string_view directives) {
  return fmt::format(
      R"(.version {0}
.target {1}
.address_size 64
.visible .entry probe(.param .u64 input, .param .u64 output{2}) {3} {{
.reg .b16 h<4>; .reg .b32 w<4>, r<64>, id, room; .reg .b64 d<4>, from, to, at; .reg .pred p;
{4}ld.param.u64 from, [input]; ld.param.u64 to, [output]; mov.u32 id, %tid.x;
{5}
ret;
}}
)",
      probe.arch == "sm_89" ? "8.4" : "8.0", probe.arch,
      probe.map.empty() ? "" : ", .param .align 64 .b8 map[128]", directives,
      shared_bytes == 0
          ? ""
          : fmt::format(".shared .align 1024 .b8 tile[{}]; mov.u32 room, tile;\n", shared_bytes),
      body);
}

std::string registers(int first, int count) {
  std::string list;
  for (int at = 0; at < count; ++at) list += fmt::format("{}r{}", at == 0 ? "" : ", ", first + at);
  return "{" + list + "}";
}

std::string load_registers(int first, int count, size_t offset) {
  std::string text = fmt::format("mad.wide.u32 at, id, {}, from;\n", 4 * count);
  for (int at = 0; at < count; ++at)
    text += fmt::format("ld.global.b32 r{}, [at+{}];\n", first + at, offset + size_t{4} * at);
  return text;
}

std::string store_registers(int first, int count) {
  std::string text = fmt::format("mad.wide.u32 at, id, {}, to;\n", 4 * count);
  for (int at = 0; at < count; ++at)
    text += fmt::format("st.global.b32 [at+{}], r{};\n", 4 * at, first + at);
  return text;
}

std::string fill_room(const Probe& probe, int bytes) {
  return fmt::format(R"(shl.b32 w1, id, 2;
FILL: mad.wide.u32 at, w1, 1, from; ld.global.b32 w2, [at]; add.u32 w3, room, w1; st.shared.b32 [w3], w2;
add.u32 w1, w1, {}; setp.lt.u32 p, w1, {}; @p bra FILL;
{}bar.sync 0;
)",
                     4 * probe.threads, bytes,
                     probe.arch.starts_with("sm_90") ? "fence.proxy.async;\n" : "");
}

std::string dump_room(const Probe& probe, int bytes) {
  return fmt::format(R"(shl.b32 w1, id, 2; mov.u32 w0, %ctaid.x; mad.wide.u32 to, w0, {1}, to;
DUMP: add.u32 w3, room, w1; ld.shared.b32 w2, [w3]; mad.wide.u32 at, w1, 1, to; st.global.b32 [at], w2;
add.u32 w1, w1, {0}; setp.lt.u32 p, w1, {1}; @p bra DUMP;
)",
                     4 * probe.threads, bytes);
}

Probe scalar_probe(std::string body, std::string_view type, std::string arch, double tolerance) {
  Probe probe = {.name = std::move(body), .arch = std::move(arch), .tolerance = tolerance};
  const int width = probe.name.find(" d") != std::string::npos ? 8 : 4;
  std::string text = fmt::format("mad.wide.u32 at, id, {}, from;\n", 3 * width);
  for (int operand = 1; operand <= 3; ++operand) {
    text += fmt::format(
        fmt::runtime(width == 8 ? "ld.global.b64 d{0}, [at+{1}]; cvt.u32.u64 w{0}, d{0};"
                                : "ld.global.b32 w{0}, [at+{1}];"),
        operand, (operand - 1) * width);
    text += fmt::format(" cvt.u16.u32 h{0}, w{0};\n", operand);
  }
  text += probe.name + ";\n";
  const auto sets = [&](const char* result) {
    return probe.name.find(result) != std::string::npos;
  };
  if (sets(" h0,")) text += "cvt.u32.u16 w0, h0;\n";
  const int result = sets(" d0,") ? 8 : 4;
  text += fmt::format("mad.wide.u32 at, id, {}, to; st.global.b{} [at], {}0;", result, 8 * result,
                      result == 8 ? 'd' : 'w');
  probe.ptx = kernel_around(probe, text);
  probe.input = elements(type, size_t{3} * width * probe.threads,
                         tolerance > 0 ? Spread::moderate : Spread::awkward);
  probe.output_bytes = result * probe.threads;
  return probe;
}

}  // namespace loopwright::kit
