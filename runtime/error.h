#pragma once

#include <exception>
#include <memory>
#include <string>

namespace loopwright {

/// What kind of thing went wrong.
enum class ErrorCode {
  syntax,            ///< Text or a file that cannot be read as its format.
  invalid_program,   ///< IR that breaks a rule of types, scopes or stages.
  invalid_argument,  ///< A wrong argument to a function, a schedule step or a kernel.
  refused,           ///< A step that is not proved to keep the result, or an unsafe program.
  unsupported,       ///< A valid construct that the library or the target lacks.
  limit,             ///< A documented limit or a capacity is exceeded.
  io,                ///< A file cannot be read or written.
  compile,           ///< The C or CUDA compiler is missing or failed.
  device,            ///< No device, or an error from its driver.
  fault,             ///< A run-time fault: out of bounds, a race, an uninitialized read.
  check_failed,      ///< A result differs from its reference.
  internal,          ///< A bug in the library.
};

/// A place in a source file. Lines and columns count from 1, and 0 means unknown.
struct Location {
  std::shared_ptr<const std::string> file;  ///< Shared by all the places of one file.
  int line = 0;
  int column = 0;

  static Location in(std::string file, int line = 0, int column = 0);
  bool known() const { return file != nullptr || line > 0; }
};
/// As "blur.py:4:9", without the parts that are unknown.
std::string to_string(const Location& location);

/// The one exception type of the library:
///
///     throw Error(ErrorCode::refused, "the result would change").with_help("keep i outside j");
class Error : public std::exception {
 public:
  Error(ErrorCode code, std::string message);

  /// Sets the place unless one is known already, so that the innermost handler wins.
  Error& at(const Location& location);
  /// Sets the evidence, such as two iterations that conflict. It may have several lines.
  Error& with_witness(std::string witness);
  /// Sets the remedy.
  Error& with_help(std::string help);

  ErrorCode code() const { return code_; }
  const std::string& message() const { return message_; }
  const Location& location() const { return location_; }
  const std::string& witness() const { return witness_; }
  const std::string& help() const { return help_; }

  /// The whole report: "error: " and the message, then the place, the witness and the help.
  const char* what() const noexcept override { return report_.c_str(); }

 private:
  Error& render();

  ErrorCode code_;
  std::string message_;
  Location location_;
  std::string witness_;
  std::string help_;
  std::string report_;
};

}  // namespace loopwright
