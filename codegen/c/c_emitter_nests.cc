// Makes one function of the serial nests that are equal. One that has no equal stays in place.

#include <fmt/core.h>

#include "codegen/c/c_function_emitter.h"

namespace loopwright {
namespace {

/// Starts a line that stands for a nest. No other generated code has this character.
constexpr char kNestMark = '\1';

/// Whether the loop is more than a driver of what runs elsewhere.
bool only_computes(const Stmt& loop) {
  bool computes = !loop.contains(StmtKind::launch) && !loop.contains(StmtKind::copy) &&
                  !loop.contains(StmtKind::free);
  walk_pruned(loop, [&](const Stmt& stmt) {
    if (const For* inner = stmt.as<For>()) computes = computes && inner->kind != LoopKind::parallel;
    if (const Alloc* alloc = stmt.as<Alloc>())
      computes = computes && alloc->storage == Storage::scoped;
    return computes;
  });
  return computes;
}

}  // namespace

bool CEmitter::serial_nest(const Stmt& stmt) {
  if (is_outlining_ || !only_computes(stmt)) return false;
  Outlined nest = outlined(stmt, [&] { for_loop(stmt, *stmt.as<For>()); });
  std::string in_place = nest.body;
  std::vector<std::string> arguments = {"rt"};
  for (const Param& param : nest.interface.packed) {
    arguments.push_back(param.buffer.defined() ? name_of(param.buffer) : name_of(param.scalar));
  }
  std::string sites;
  for (size_t at = 0; at < nest.sites.size(); ++at) {
    nest.interface.declared.push_back("int " + SiteNames::parameter(at));
    arguments.push_back(std::to_string(nest.sites[at]));
    sites += fmt::format("const {} = {};\n", nest.interface.declared.back(), arguments.back());
  }
  if (!sites.empty()) {
    in_place = capture([&] {
      open("");
      lines(sites + nest.body);
      close();
    });
  }
  const auto [same, is_new] = nest_numbers_.try_emplace(
      code_without_names(nest.interface.declared, nest.body), nests_.size());
  if (is_new) nests_.push_back({std::move(nest.interface.declared), std::move(nest.body)});
  ++nests_[same->second].uses;
  line(fmt::format("{}{}", kNestMark, nest_uses_.size()));
  nest_uses_.push_back({same->second, std::move(arguments), std::move(in_place)});
  return true;
}

std::string CEmitter::text_of_nests() const {
  std::string text;
  for (const NestUse& use : nest_uses_)
    text += nests_[use.nest].uses == 1 ? use.in_place : listed("", use.arguments);
  return text;
}

std::string CEmitter::with_nests(std::string_view host) {
  size_t count = 0;
  std::vector<std::string> called(nests_.size());
  std::string text = capture([&] {
    for (size_t at = 0; at < nests_.size(); ++at) {
      if (nests_[at].uses == 1) continue;
      called[at] = fmt::format("lw_nest_{}", count++);
      open(listed("static int " + called[at], nests_[at].declared));
      ignore_unused(nests_[at].declared, nests_[at].body);
      lines(nests_[at].body);
      line("return 0;");
      close();
      line("");
    }
  });
  for (const NestUse& use : nest_uses_) {
    const size_t mark = host.find(kNestMark);
    const size_t start = host.rfind('\n', mark) + 1;
    const std::string_view indent = host.substr(start, mark - start);
    text += host.substr(0, start);
    const std::string code = called[use.nest].empty() ? use.in_place
                                                      : listed("if (" + called[use.nest],
                                                               use.arguments, ") return 1;\n");
    for (size_t at = 0, end = 0; at < code.size(); at = end) {
      end = code.find('\n', at) + 1;
      text.append(indent).append(code, at, end - at);
    }
    host.remove_prefix(host.find('\n', mark) + 1);
  }
  return text.append(host);
}

void CEmitter::lines(std::string_view text) {
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = text.find('\n', at);
    line(text.substr(at, end - at));
  }
}

}  // namespace loopwright
