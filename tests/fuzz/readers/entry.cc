// What libFuzzer calls. In a build without libFuzzer, a main that tries each file of the folders
// that it is given, and ignores libFuzzer's flags.

#include <cstdint>
#include <filesystem>

#include "runtime/os/file.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  loopwright::try_input({reinterpret_cast<const char*>(data), size});
  return 0;
}

#ifndef LOOPWRIGHT_HAS_LIBFUZZER
int main(int argc, char** argv) {
  int count = 0;
  for (int at = 1; at < argc; ++at) {
    if (argv[at][0] == '-') continue;
    for (const auto& file : std::filesystem::directory_iterator(argv[at])) {
      std::fprintf(stderr, "%s\n", file.path().c_str());
      loopwright::try_input(loopwright::read_file(file.path()));
      ++count;
    }
  }
  return count > 0 ? 0 : 1;
}
#endif
