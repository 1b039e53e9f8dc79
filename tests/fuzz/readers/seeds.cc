// Fills FOLDER/<reader> with first inputs, made from the programs in the docs, the examples and the
// tests, from random ones, and from the kernels of the given PTX files. FOLDER/<reader>.dict gets
// words to insert. It runs in the repository's root.
//
//     reader_seeds FOLDER [PTX...]

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <regex>
#include <set>
#include <span>

#include "fuzz/ptx_seed.h"
#include "import/mlir/opt.h"
#include "ir/json.h"
#include "ir/random_ir.h"
#include "ir/text.h"
#include "runtime/cache/kernel_cache.h"
#include "runtime/npy.h"
#include "schedule/schedule.h"
#include "support/examples.h"
#include "target.h"
#include "transforms/pass.h"

namespace loopwright {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxSeedBytes = 6000;
constexpr uint64_t kRandomPrograms = 300;
constexpr size_t kMaxWordBytes = 24;

void save(const fs::path& folder, std::string_view seed) {
  fs::create_directories(folder);
  if (seed.size() <= kMaxSeedBytes) write_file(folder / fmt::format("{:x}", checksum(seed)), seed);
}

/// The programs that a file is, or quotes.
std::vector<std::string> programs_in(const fs::path& path) {
  std::vector<std::string> texts;
  if (path.extension() == ".tir") texts = {read_file(path)};
  if (path.extension() == ".md") texts = parts_between(read_file(path), "```python\n", "```");
  if (path.extension() == ".cc") texts = parts_between(read_file(path), "R\"(", ")\"");
  std::erase_if(texts, [](const std::string& text) {
    return !unless_refused([&] { return parse_module(text); });
  });
  return texts;
}

void save_programs(const fs::path& folder) {
  for (const char* root : {"docs", "examples", "tests"}) {
    for (const fs::path& path : fs::recursive_directory_iterator(root)) {
      for (const std::string& text : programs_in(path)) {
        save(folder / "text", text);
        save(folder / "json", to_json(parse_module(text)));
      }
    }
  }
  for (uint64_t seed = 0; seed < kRandomPrograms; ++seed) {
    const Function function = RandomIr(seed).function();
    save(folder / "text", to_text(function));
    save(folder / "json", to_json(function));
  }
  // Lowering makes the constructs that nobody writes.
  for (const char* name : {"blur", "energy", "matmul"}) {
    const Function function = load_function(fmt::format("examples/programs/{}.tir", name));
    for (const char* target : {"cpu", "cuda"}) {
      const Function lowered = lower(function, Target::parse(target));
      save(folder / "text", to_text(lowered));
      save(folder / "json", to_json(lowered));
    }
  }
}

/// The modules of the importer's tests. Without mlir-opt, only those in the generic form.
void save_mlir(const fs::path& folder) {
  for (const fs::path& path : fs::directory_iterator("tests/import")) {
    for (const std::string& text : parts_between(read_file(path), "R\"mlir(", ")mlir\"")) {
      const auto generic = unless_refused([&] { return mlir::generic_form(text, "seed"); });
      // A place names a temporary file, and is a third of the text.
      static const std::regex places(R"(( loc\(#loc\d*\))|( loc\("[^)]*\))|(#loc.*\n))");
      save(folder, generic ? std::regex_replace(generic->text, places, "") : text);
    }
  }
}

void save_schedules(const fs::path& folder) {
  char number = 0;
  for (const PrimitiveExample& example : primitive_examples()) {
    Schedule schedule(parse_module(example.program));
    schedule.apply_text(example.steps);
    for (const std::string& steps :
         {example.steps, to_text(schedule.trace()), to_json(schedule.trace())}) {
      save(folder, number + steps);
    }
    ++number;
  }
}

void save_arrays(const fs::path& folder) {
  for (const DType dtype : {boolean, i8, u16, f16, bf16, f32, i64}) {
    for (const Tensor::Shape& shape : std::vector<Tensor::Shape>{{}, {3}, {2, 0}, {2, 3, 2}}) {
      std::string bytes = to_npy(Tensor::random(dtype, shape));
      save(folder, bytes);
      save(folder, bytes.replace(bytes.find("False"), 5, "True "));
    }
  }
}

/// One seed for each kernel, with what the file declares before its first.
void save_kernels(const fs::path& folder, const std::string& ptx) {
  const std::string opening = ".visible .entry";
  for (const std::string& kernel : parts_between(ptx, opening, "\n}\n")) {
    save(folder, ptx.substr(0, ptx.find(opening)) + opening + kernel + "\n}\n");
  }
}

/// The short string literals of a reader's sources are the words of its language.
void save_dictionary(const fs::path& file, const std::vector<std::string>& prefixes) {
  const auto is_plain = [](char c) { return c > ' ' && c <= '~' && c != '\\'; };
  std::set<std::string> words;
  for (const std::string& prefix : prefixes) {
    for (const fs::path& path : fs::directory_iterator(fs::path(prefix).parent_path())) {
      if (!path.string().starts_with(prefix) || path.extension() != ".cc") continue;
      for (const std::string& word : parts_between(read_file(path), "\"", "\"")) {
        const bool is_short = !word.empty() && word.size() <= kMaxWordBytes;
        if (is_short && std::all_of(word.begin(), word.end(), is_plain)) words.insert(word);
      }
    }
  }
  std::string text;
  for (const std::string& word : words) text += fmt::format("\"{}\"\n", word);
  write_file(file, text);
}

void save_all(const fs::path& folder, std::span<char*> ptx_files) {
  save_programs(folder);
  save_schedules(folder / "schedule");
  save_mlir(folder / "mlir");
  save_arrays(folder / "npy");
  save(folder / "ptx", kPtxSeed);
  for (const char* path : ptx_files) save_kernels(folder / "ptx", read_file(path));
  save_dictionary(folder / "text.dict", {"ir/op", "ir/text/", "ir/python/", "runtime/dtype"});
  save_dictionary(folder / "json.dict", {"ir/op", "ir/json/", "runtime/dtype"});
  save_dictionary(folder / "schedule.dict", {"schedule/primitives/"});
  save_dictionary(folder / "mlir.dict", {"import/mlir/"});
  save_dictionary(folder / "npy.dict", {"runtime/npy"});
  save_dictionary(folder / "ptx.dict", {"sim/"});
}

}  // namespace
}  // namespace loopwright

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  loopwright::save_all(argv[1], {argv + 2, argv + argc});
}
