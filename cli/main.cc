// Parses the command line, runs the subcommand, and turns the outcome into an exit status.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <new>

#include "commands.h"
#include "runtime/error.h"
#include "runtime/os/file.h"
#include "runtime/version.h"

namespace loopwright::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

void assign(const std::string& flag, const std::string& text, Assignments& list) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size()) {
    throw UsageError{flag + " takes NAME=VALUE, not \"" + text + "\""};
  }
  const std::string name = text.substr(0, equals);
  for (const auto& earlier : list) {
    if (earlier.first == name) throw UsageError{flag + " names " + name + " twice"};
  }
  list.emplace_back(name, text.substr(equals + 1));
}

/// Adds a flag to a subcommand, by the type of its field.
struct AddFlag {
  CLI::Option* operator()(bool* field) const { return app.add_flag(flag.name, *field, flag.help); }
  CLI::Option* operator()(std::string* field) const {
    return app.add_option(flag.name, *field, flag.help);
  }
  template <class Number>
  CLI::Option* operator()(Number* field) const {
    const auto unsigned_only = [](const std::string& text) {
      const bool digits =
          !text.empty() &&
          (std::isdigit(static_cast<unsigned char>(text[0])) != 0 || text[0] == '.');
      return digits ? std::string() : "expected a number of at least 0, not \"" + text + "\"";
    };
    return app.add_option(flag.name, *field, flag.help)->check(unsigned_only);
  }
  CLI::Option* operator()(std::vector<std::string>* field) const {
    CLI::Option* option = repeated([field](const std::string& text) { field->push_back(text); });
    return flag.value.find(',') == std::string::npos ? option : option->delimiter(',');
  }
  CLI::Option* operator()(Assignments* field) const {
    return repeated(
        [field, name = flag.name](const std::string& text) { assign(name, text, *field); });
  }

  /// Each use takes one value, so that a positional argument may follow.
  CLI::Option* repeated(const std::function<void(const std::string&)>& add) const {
    const auto add_all = [add](const CLI::results_t& values) {
      for (const std::string& value : values) add(value);
      return true;
    };
    return app.add_option(flag.name, CLI::callback_t(add_all), flag.help)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  CLI::App& app;
  const Flag& flag;
};

void add_command(CLI::App& app, const Command& command) {
  CLI::App& sub = *app.add_subcommand(command.name, command.summary);
  sub.footer("Example:\n  loopwright " + command.name + " " + command.example);
  for (const Flag& flag : command.flags) {
    CLI::Option* option = std::visit(AddFlag{sub, flag}, flag.field);
    option->type_name(flag.value)->required(flag.use == Flag::Use::required);
  }
}

/// A signal that ends the process leaves no half-written output behind.
void clean_up_on_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int signal) {
    remove_unfinished_file();
    std::raise(signal);
  };
  action.sa_flags = SA_RESETHAND;
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ}) {
    struct sigaction old = {};
    sigaction(signal, nullptr, &old);
    if (old.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
}

int run(int argc, char** argv) {
  clean_up_on_signals();
  CLI::App app("Schedules, compiles, runs and checks tensor programs.", "loopwright");
  app.set_version_flag("--version",
                       fmt::format("loopwright {}.{}.{}", LOOPWRIGHT_VERSION_MAJOR,
                                   LOOPWRIGHT_VERSION_MINOR, LOOPWRIGHT_VERSION_PATCH));
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);
  const std::vector<Command> all = commands();
  for (const Command& command : all) add_command(app, command);
  app.footer("Example:\n  loopwright run blur.tir --schedule auto --check");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    throw UsageError{error.what()};
  }
  if (app.get_subcommands().empty()) throw UsageError{"a subcommand is needed"};
  for (const Command& command : all) {
    if (command.name == app.get_subcommands().front()->get_name()) command.run();
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw Error(ErrorCode::io, "cannot write to standard output");
  }
  return 0;
}

}  // namespace
}  // namespace loopwright::cli

int main(int argc, char** argv) {
  namespace cli = loopwright::cli;
  try {
    return cli::run(argc, argv);
  } catch (const cli::UsageError& error) {
    std::fprintf(stderr, "error: %s\n  help: --help shows the usage\n", error.message.c_str());
    return cli::kWrongUsage;
  } catch (const loopwright::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
  } catch (const std::bad_alloc&) {
    std::fputs("error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return cli::kFailed;
}
