#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ternd {

// A flag or a positional argument.
struct Option {
  std::string names;  // "-ngl,--gpu-layers"; one name with no dash makes it positional
  // Such as "FILE". It is empty for a switch, and in brackets if the value may be left out. Two
  // words stand for two values. Without a value, `set` is given "true".
  std::string value_name;
  std::string help;  // empty keeps it out of --help
  // Called for each use. An Error that it throws gets the flag's name put before it.
  std::function<void(const std::string& value)> set;
  bool required = false;
  std::string group = "Options";
};

// A subcommand. Its options and `run` share their state through a shared_ptr.
struct Command {
  std::string name;
  std::string summary;
  std::string example;  // one command line or several
  std::vector<Option> options;
  std::function<void()> run;  // throws an Error on failure
  // If set, it is asked about each flag that `options` lacks. Its options are in no help.
  std::function<std::optional<Option>(const std::string& flag)> find_option;
};

// Runs the command that `arguments` name, or prints help or the version. Throws an Error for
// arguments that it cannot read.
void run_command_line(std::span<const Command> commands, std::span<const std::string> arguments);

}  // namespace ternd
