#include "runtime/error.h"

#include <absl/strings/str_replace.h>

#include <utility>

namespace loopwright {

Location Location::in(std::string file, int line, int column) {
  return {std::make_shared<const std::string>(std::move(file)), line, column};
}

std::string to_string(const Location& location) {
  const auto& [file, line, column] = location;
  std::string text = file ? *file : "<input>";
  if (line > 0) text += ":" + std::to_string(line);
  if (line > 0 && column > 0) text += ":" + std::to_string(column);
  return text;
}

Error::Error(ErrorCode code, std::string message) : code_(code), message_(std::move(message)) {
  render();
}

Error& Error::at(const Location& location) {
  if (!location_.known()) location_ = location;
  return render();
}

Error& Error::with_witness(std::string witness) {
  witness_ = std::move(witness);
  return render();
}

Error& Error::with_help(std::string help) {
  help_ = std::move(help);
  return render();
}

Error& Error::render() {
  report_ = "error: " + message_;
  if (location_.known()) report_ += "\n  --> " + to_string(location_);
  if (!witness_.empty()) report_ += "\n  " + absl::StrReplaceAll(witness_, {{"\n", "\n  "}});
  if (!help_.empty()) report_ += "\n  help: " + help_;
  return *this;
}

}  // namespace loopwright
