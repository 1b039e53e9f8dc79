// Arithmetic, conversions, and what the lanes of a warp exchange.

#include <fmt/core.h>

#include "kit/probes/probe.h"

namespace loopwright::kit {
namespace {

char register_for(std::string_view type) {
  return type.ends_with("64") ? 'd' : type.ends_with("16") ? 'h' : 'w';
}

/// As "add.rn.f32 w0, w1, w2".
Probe uniform_probe(const std::string& opcode, std::string_view type, int operands,
                    const char* arch = "sm_75", double tolerance = 0) {
  std::string text = fmt::format("{}.{} {}0", opcode, type, register_for(type));
  for (int at = 1; at <= operands; ++at) text += fmt::format(", {}{}", register_for(type), at);
  return scalar_probe(text, type.substr(0, type.find('x')), arch, tolerance);
}

Probe conversion_probe(const std::string& modifiers, std::string_view to, std::string_view from,
                       const char* arch = "sm_75") {
  return scalar_probe(fmt::format("cvt{}.{}.{} {}0, {}1", modifiers, to, from, register_for(to),
                                  register_for(from)),
                      from, arch);
}

void add_conversions(std::vector<Probe>& all) {
  for (const std::string rounding : {".rn", ".rz", ".rm", ".rp"}) {
    for (const auto& [to, from] : {std::pair("f16", "f32"),
                                   {"f32", "f64"},
                                   {"f16", "f64"},
                                   {"f32", "s32"},
                                   {"f32", "u64"},
                                   {"f64", "s64"},
                                   {"f16", "s32"}}) {
      all.push_back(conversion_probe(rounding, to, from));
    }
    for (const auto& [to, from] : {std::pair("f32", "f32"),
                                   {"f64", "f64"},
                                   {"s32", "f32"},
                                   {"u32", "f32"},
                                   {"s64", "f64"},
                                   {"u64", "f32"},
                                   {"s16", "f16"}}) {
      all.push_back(conversion_probe(rounding + "i", to, from));
    }
  }
  for (const auto& [to, from] : {std::pair("f32", "f16"), {"f64", "f32"}})
    all.push_back(conversion_probe("", to, from));
  for (const char* modifiers : {".rn", ".rz", ".rn.relu"}) {
    all.push_back(conversion_probe(modifiers, "bf16", "f32", "sm_80"));
    for (const char* pair : {"f16x2", "bf16x2"})
      all.push_back(
          scalar_probe(fmt::format("cvt{}.{}.f32 w0, w1, w2", modifiers, pair), "f32", "sm_80"));
  }
  all.push_back(conversion_probe(".rna", "tf32", "f32", "sm_80"));
  for (const char* small : {"e4m3", "e5m2"}) {
    all.push_back(
        scalar_probe(fmt::format("cvt.rn.satfinite.{}x2.f32 h0, w1, w2", small), "f32", "sm_89"));
    all.push_back(scalar_probe(fmt::format("cvt.rn.f16x2.{}x2 w0, h1", small), small, "sm_89"));
  }
}

}  // namespace

std::vector<Probe> integer_probes() {
  std::vector<Probe> all;
  for (const std::string type : {"s32", "u32", "s64", "u64"}) {
    const char r = register_for(type);
    for (const char* opcode : {"add", "sub", "mul.lo", "mul.hi", "min", "max"})
      all.push_back(uniform_probe(opcode, type, 2));
    all.push_back(uniform_probe("mad.lo", type, 3));
    // What a division by zero gives is not specified.
    for (const char* opcode : {"div", "rem"}) {
      all.push_back(scalar_probe(fmt::format("or.b{0} {1}2, {1}2, 1; {2}.{3} {1}0, {1}1, {1}2",
                                             type.substr(1), r, opcode, type),
                                 type));
    }
    all.push_back(scalar_probe(fmt::format("shr.{0} {1}0, {1}1, w2", type, r), type));
    all.push_back(scalar_probe(fmt::format("bfind.{} w0, {}1", type, r), type));
    all.push_back(scalar_probe(
        fmt::format("setp.lt.{0} p, {1}1, {1}2; selp.u32 w0, 1, 2, p", type, r), type));
  }
  for (const char* text : {"shl.b32 w0, w1, w2",
                           "abs.s32 w0, w1",
                           "neg.s32 w0, w1",
                           "add.sat.s32 w0, w1, w2",
                           "mul.wide.s32 d0, w1, w2",
                           "mul.wide.u16 w0, h1, h2",
                           "mul24.lo.s32 w0, w1, w2",
                           "popc.b32 w0, w1",
                           "clz.b32 w0, w1",
                           "brev.b32 w0, w1",
                           "bfe.s32 w0, w1, w2, w3",
                           "bfe.u32 w0, w1, w2, w3",
                           "bfi.b32 w0, w1, w2, w3, 9",
                           "prmt.b32 w0, w1, w2, w3",
                           "lop3.b32 w0, w1, w2, w3, 0x6a",
                           "shf.l.wrap.b32 w0, w1, w2, w3",
                           "shf.r.clamp.b32 w0, w1, w2, w3",
                           "sad.s32 w0, w1, w2, w3",
                           "dp4a.s32.u32 w0, w1, w2, w3",
                           "dp2a.hi.s32.s32 w0, w1, w2, w3",
                           "cvt.sat.s16.s32 h0, w1",
                           "cvt.s64.s32 d0, w1",
                           "add.cc.u32 w3, w1, w2; addc.u32 w0, w1, w3",
                           "setp.lt.s32 p, w1, 0; vote.sync.ballot.b32 w0, p, -1",
                           "match.any.sync.b32 w0, w1, -1"}) {
    all.push_back(scalar_probe(text, "s32"));
  }
  for (const char* mode : {"up", "down", "bfly", "idx"}) {
    for (const char* limits : {"0", "31", "0x181f"})
      all.push_back(
          scalar_probe(fmt::format("shfl.sync.{}.b32 w0, w1, w2, {}, -1", mode, limits), "s32"));
  }
  for (const char* opcode : {"add.s32", "min.s32", "max.u32", "xor.b32"})
    all.push_back(scalar_probe(fmt::format("redux.sync.{} w0, w1, -1", opcode), "s32", "sm_80"));
  return all;
}

std::vector<Probe> float_probes() {
  std::vector<Probe> all;
  for (const char* type : {"f32", "f64"}) {
    for (const std::string rounding : {".rn", ".rz", ".rm", ".rp"}) {
      for (const auto& [opcode, operands] : {std::pair("add", 2),
                                             {"sub", 2},
                                             {"mul", 2},
                                             {"div", 2},
                                             {"fma", 3},
                                             {"sqrt", 1},
                                             {"rcp", 1}}) {
        all.push_back(uniform_probe(opcode + rounding, type, operands));
      }
    }
    for (const char* opcode : {"min", "max", "copysign"})
      all.push_back(uniform_probe(opcode, type, 2));
    for (const char* opcode : {"abs", "neg"}) all.push_back(uniform_probe(opcode, type, 1));
  }
  for (const char* opcode : {"add.rn.ftz", "mul.rn.ftz", "add.rn.sat", "min.ftz"})
    all.push_back(uniform_probe(opcode, "f32", 2));
  all.push_back(uniform_probe("max.NaN", "f32", 2, "sm_80"));
  for (const char* test : {"eq", "ne", "lt", "ge", "neu", "ltu", "nan"})
    all.push_back(
        scalar_probe(fmt::format("setp.{}.f32 p, w1, w2; selp.u32 w0, 1, 2, p", test), "f32"));
  // ptxas may fuse the first pair, and not the second.
  all.push_back(scalar_probe("mul.f32 w1, w1, w2; add.f32 w0, w1, w3", "f32"));
  all.push_back(scalar_probe("mul.rn.f32 w1, w1, w2; add.rn.f32 w0, w1, w3", "f32"));
  for (const char* type : {"f16", "f16x2", "bf16", "bf16x2"}) {
    const bool is_brain = type[0] == 'b';
    all.push_back(uniform_probe("fma.rn", type, 3, is_brain ? "sm_80" : "sm_75"));
    for (const char* opcode : {"add.rn", "mul.rn"})
      all.push_back(uniform_probe(opcode, type, 2, is_brain ? "sm_90" : "sm_75"));
    all.push_back(uniform_probe("max", type, 2, "sm_80"));
  }
  for (const char* opcode :
       {"ex2.approx", "ex2.approx.ftz", "lg2.approx", "rcp.approx", "rsqrt.approx", "sqrt.approx"})
    all.push_back(uniform_probe(opcode, "f32", 1, "sm_75", 0x1p-21));
  for (const char* opcode : {"div.approx", "div.full"})
    all.push_back(uniform_probe(opcode, "f32", 2, "sm_75", 0x1p-21));
  for (const char* opcode : {"sin.approx", "cos.approx", "tanh.approx"})
    all.push_back(uniform_probe(opcode, "f32", 1, "sm_75", opcode[0] == 't' ? 0x1p-11 : 0x1p-14));
  add_conversions(all);
  return all;
}

}  // namespace loopwright::kit
