#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace ternd {

// A flag or a positional argument.
struct Option {
  std::string names;       // "-ngl,--gpu-layers"; one name with no dash makes it positional
  std::string value_name;  // "FILE"; empty for a switch, whose value is "true"
  std::string help;        // empty keeps it out of --help
  // Called for each use. An Error that it throws gets the flag's name put before it.
  std::function<void(const std::string& value)> set;
  bool required = false;
  std::string implied_value;  // if set, the value may be left out
  std::string group = "Options";
};

// A subcommand: NAME_command.h declares `Command NAME_command();`, and main.cpp lists it. Its
// options and `run` share their state through a shared_ptr. engine/base/values.h reads numbers.
struct Command {
  std::string name;
  std::string summary;
  std::string example;  // one command line or several
  std::vector<Option> options;
  std::function<void()> run;  // throws an Error on failure
};

// Runs the command that `arguments` name, or prints help or the version. Throws an Error for
// arguments that it cannot read.
void run_command_line(std::span<const Command> commands, std::vector<std::string> arguments);

}  // namespace ternd
