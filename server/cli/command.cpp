#include "server/cli/command.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cctype>
#include <map>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/base/version.h"

namespace ternd {
namespace {

using Names = std::vector<std::string>;

Names names_of(const Option& option) { return CLI::detail::split(option.names, ','); }

// A name such as -ngl, which CLI11 would read as three flags.
bool is_long_short_name(const std::string& name) {
  return name.size() > 2 && name[0] == '-' && name[1] != '-';
}

bool looks_like_flag(const std::string& argument) {
  return argument.size() > 1 && argument[0] == '-' &&
         (argument[1] == '-' || std::isalpha(static_cast<unsigned char>(argument[1])));
}

// Shows every name of an option, including those that CLI11 was not told of.
class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() { column_width(36); }

  void describe(const CLI::Option* parsed, const Option& option) { options_[parsed] = &option; }

  std::string make_option_name(const CLI::Option* parsed, bool is_positional) const override {
    const auto found = options_.find(parsed);
    if (found == options_.end()) return Formatter::make_option_name(parsed, is_positional);
    return found->second->names;
  }

  std::string make_option_opts(const CLI::Option* parsed) const override {
    const auto found = options_.find(parsed);
    if (found == options_.end() || parsed->get_positional()) return "";
    return " " + found->second->value_name;
  }

 private:
  std::map<const CLI::Option*, const Option*> options_;
};

void set_option(const Option& option, const std::string& value) {
  try {
    option.set(value);
  } catch (const Error& error) {
    const Names names = names_of(option);
    const auto long_name =
        std::ranges::find_if(names, [](const std::string& name) { return name.starts_with("--"); });
    fail("{}: {}", long_name == names.end() ? names[0] : *long_name, error.what());
  }
}

void add_option(CLI::App& app, const Option& option, HelpFormatter& formatter) {
  Names names = names_of(option);
  for (std::string& name : names) {
    if (is_long_short_name(name)) name.insert(0, "-");
  }
  CLI::Option* parsed = app.add_option(CLI::detail::join(names, ","));
  parsed->description(option.help);
  parsed->each([&option](const std::string& value) { set_option(option, value); });
  if (parsed->nonpositional()) parsed->take_all()->group(option.group);
  if (option.help.empty()) parsed->group("");
  parsed->required(option.required);
  formatter.describe(parsed, option);
}

const Option& find_option(const Command& command, const std::string& flag) {
  Names documented;
  for (const Option& option : command.options) {
    const Names names = names_of(option);
    if (std::ranges::count(names, flag) > 0) return option;
    if (!option.help.empty()) documented.insert(documented.end(), names.begin(), names.end());
  }
  const auto nearest = nearest_name(flag, documented);
  if (nearest) fail("unknown flag {}; did you mean {}?", printable(flag), *nearest);
  fail("unknown flag {}; see `ternd {} --help`", printable(flag), command.name);
}

// Splits "--port=80" and "-t4".
std::pair<std::string, std::optional<std::string>> split_flag(const std::string& argument) {
  const size_t equals = argument.find('=');
  if (equals != std::string::npos) return {argument.substr(0, equals), argument.substr(equals + 1)};
  if (is_long_short_name(argument) && std::isdigit(static_cast<unsigned char>(argument[2]))) {
    return {argument.substr(0, 2), argument.substr(2)};
  }
  return {argument, std::nullopt};
}

// Spells each flag as CLI11 knows it, followed by exactly one value.
Names normalize(const Command& command, const Names& arguments) {
  Names result{command.name};
  for (auto next = arguments.begin() + 1; next != arguments.end();) {
    const std::string& argument = *next++;
    if (argument == "-h" || argument == "--help") return {command.name, "--help"};
    if (argument == "--") {
      result.insert(result.end(), next - 1, arguments.end());
      break;
    }
    if (!looks_like_flag(argument)) {
      result.push_back(argument);
      continue;
    }
    auto [flag, value] = split_flag(argument);
    const Option& option = find_option(command, flag);
    if (option.value_name.empty()) {
      if (value) fail("{} takes no value", flag);
      value = "true";
    } else if (!value) {
      const bool is_optional = !option.implied_value.empty();
      const bool follows = next != arguments.end() && !(is_optional && looks_like_flag(*next));
      if (!follows && !is_optional) fail("{} needs a value: {}", flag, option.value_name);
      value = follows ? *next++ : option.implied_value;
    }
    result.push_back(is_long_short_name(flag) ? "-" + flag : flag);
    result.push_back(*value);
  }
  return result;
}

const Command& find_command(std::span<const Command> commands, const std::string& name) {
  Names names;
  for (const Command& command : commands) {
    if (command.name == name) return command;
    names.push_back(command.name);
  }
  const auto nearest = nearest_name(name, names);
  if (nearest) fail("unknown command '{}'; did you mean '{}'?", printable(name), *nearest);
  fail("expected a command ({}), not '{}'", CLI::detail::join(names, ", "), printable(name));
}

std::string example_footer(const std::string& example) {
  return "Example:\n  " + CLI::detail::find_and_replace(example, "\n", "\n  ");
}

}  // namespace

void run_command_line(std::span<const Command> commands, std::vector<std::string> arguments) {
  CLI::App app("Serves a language model to many clients at once.", "ternd");
  const auto formatter = std::make_shared<HelpFormatter>();
  app.formatter(formatter);
  app.set_version_flag("--version", version_line(), "Print the version and exit");
  for (const Command& command : commands) {
    CLI::App* parsed = app.add_subcommand(command.name, command.summary);
    parsed->footer(example_footer(command.example));
    for (const Option& option : command.options) add_option(*parsed, option, *formatter);
  }
  app.footer("`ternd COMMAND --help` gives its flags and an example.");

  if (arguments.empty()) arguments = {"--help"};
  const bool asks_about_program =
      arguments[0] == "-h" || arguments[0] == "--help" || arguments[0] == "--version";
  const Command* command = asks_about_program ? nullptr : &find_command(commands, arguments[0]);
  if (command) arguments = normalize(*command, arguments);

  std::ranges::reverse(arguments);  // CLI11 takes them from the back
  try {
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    throw Error(error.what());
  }
  if (command) command->run();
}

}  // namespace ternd
