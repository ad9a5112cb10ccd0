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

// CLI11 would read -ngl as three flags, and would take the argument after --key= for its value.
// Padding makes the first a long name, and gives the second a value. It is not valid UTF-8, so it
// can be taken out again wherever the argument ends up.
constexpr const char* kPadding = "-\xFF";

std::string padded(std::string argument) {
  if (!argument.starts_with('-')) return argument;
  const bool is_short_with_number = argument.size() > 2 && std::isdigit(argument[2] & 0xFF) != 0;
  if (argument.size() > 2 && std::isalpha(argument[1] & 0xFF) != 0 && !is_short_with_number) {
    argument.insert(1, kPadding);
  }
  return argument.ends_with('=') ? argument + kPadding : argument;
}

std::string unpadded(const std::string& text) {
  return CLI::detail::find_and_replace(text, kPadding, "");
}

Names names_of(const Option& option) { return CLI::detail::split(option.names, ','); }

// Shows an option's names as its table row has them, without the padding.
class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() { column_width(36); }

  std::string make_option_name(const CLI::Option* parsed, bool is_positional) const override {
    const auto found = names.find(parsed);
    return found != names.end() ? found->second
                                : Formatter::make_option_name(parsed, is_positional);
  }

  std::string make_option_opts(const CLI::Option* parsed) const override {
    return parsed->get_positional() ? "" : " " + parsed->get_type_name();
  }

  std::map<const CLI::Option*, std::string> names;
};

CLI::Option* add_option(CLI::App& app, const Option& option) {
  Names names = names_of(option);
  for (std::string name : names_of(option)) {
    if (!name.starts_with('-') || name.starts_with("--")) continue;
    if (name.size() > 2) std::erase(names, name);
    names.push_back(name.insert(1, kPadding));  // a short name too, for -c=1024
  }
  const std::string list = CLI::detail::join(names, ",");
  CLI::Option* parsed = option.value_name.empty() ? app.add_flag(list) : app.add_option(list);
  if (option.value_name.starts_with('[')) parsed->expected(0, 1)->default_str("true");
  if (option.value_name.find(' ') != std::string::npos) parsed->expected(2);
  if (parsed->nonpositional()) parsed->take_all()->group(option.group);
  if (option.help.empty()) parsed->group("");
  return parsed->description(option.help)->type_name(option.value_name)->required(option.required);
}

void set_option(const Option& option, const std::string& value) {
  const Names names = names_of(option);
  const auto is_long = [](const std::string& name) { return name.starts_with("--"); };
  const auto long_name = std::ranges::find_if(names, is_long);
  const std::string& name = long_name == names.end() ? names[0] : *long_name;
  if (option.value_name.empty() && value != "true") fail("{} takes no value", name);
  try {
    option.set(value);
  } catch (const Error& error) {
    fail("{}: {}", name, error.what());
  }
}

// Names only the flag, since its value may be a key.
void refuse_unknown_flags(const Command& command, const Names& unused) {
  Names documented;
  for (const Option& option : command.options) {
    if (!option.help.empty()) std::ranges::copy(names_of(option), std::back_inserter(documented));
  }
  for (const std::string& argument : unused) {
    if (!argument.starts_with('-') || argument == "--") continue;
    const std::string flag = printable(unpadded(argument.substr(0, argument.find('='))));
    const auto nearest = nearest_name(flag, documented);
    if (nearest) fail("unknown flag {}; did you mean {}?", flag, *nearest);
    fail("unknown flag {}; see `ternd {} --help`", flag, command.name);
  }
}

// Gives false if the arguments asked for help or the version, which it has then printed.
bool parse_arguments(CLI::App& app, const Command& command,
                     std::span<const std::string> arguments) {
  Names reversed;  // CLI11 takes them from the back
  std::transform(arguments.rbegin(), arguments.rend(), std::back_inserter(reversed), padded);
  try {
    app.parse(reversed);
    return true;
  } catch (const CLI::Success& request) {
    app.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    refuse_unknown_flags(command, app.remaining());
    if (dynamic_cast<const CLI::ArgumentMismatch*>(&error) == nullptr)
      throw Error(unpadded(error.what()));
    const std::string& flag = arguments.back();  // any other flag would have taken the next one
    fail("{} needs a value: {}", flag, app.get_option(padded(flag))->get_type_name());
  }
}

// Adds the option for `flag`, if the command can find one. Gives whether it has one then.
bool learn_flag(Command& command, const std::string& flag) {
  const auto has_flag = [&](const Option& option) {
    return std::ranges::count(split_list(option.names, ','), flag) > 0;
  };
  if (std::ranges::any_of(command.options, has_flag)) return true;
  std::optional<Option> found = command.find_option ? command.find_option(flag) : std::nullopt;
  if (found) command.options.push_back(std::move(*found));
  return found.has_value();
}

// Gives the arguments with hyphens for the underscores in flags, as llama-server reads them.
Names learn_flags(Command& command, std::span<const std::string> given) {
  Names arguments(given.begin(), given.end());
  for (std::string& argument : arguments) {
    if (!argument.starts_with('-')) continue;
    std::string flag = argument.substr(0, argument.find('='));
    std::ranges::replace(flag, '_', '-');
    if (learn_flag(command, flag)) argument.replace(0, flag.size(), flag);
  }
  return arguments;
}

void run_subcommand(Command command, std::span<const std::string> given) {
  const Names arguments = learn_flags(command, given);
  CLI::App app(command.summary, "ternd " + command.name);
  app.allow_windows_style_options(false);  // or a path such as /models/a.gguf would be a flag
  app.footer("Example:\n  " + CLI::detail::find_and_replace(command.example, "\n", "\n  "));
  const auto formatter = std::make_shared<HelpFormatter>();
  app.formatter(formatter);
  std::vector<const CLI::Option*> parsed;
  for (const Option& option : command.options) {
    formatter->names[parsed.emplace_back(add_option(app, option))] = option.names;
  }
  if (!parse_arguments(app, command, arguments)) return;
  for (size_t i = 0; i < parsed.size(); ++i) {
    for (const std::string& value : parsed[i]->results())
      set_option(command.options[i], unpadded(value));
  }
  command.run();
}

}  // namespace

void run_command_line(std::span<const Command> commands, std::span<const std::string> arguments) {
  const std::string name = arguments.empty() ? "--help" : arguments[0];
  CLI::App app("Serves a language model to many clients at once.", "ternd");
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_version_flag("--version", version_line(), "Print the version and exit");
  app.footer("`ternd COMMAND --help` gives its flags and an example.");
  const bool asks_for_help = name == "-h" || name == "--help";
  Names names;
  for (const Command& command : commands) {
    if (command.name == name) return run_subcommand(command, arguments.subspan(1));
    if (asks_for_help && arguments.size() > 1 && arguments[1] == command.name) {
      return run_subcommand(command, arguments.first(1));
    }
    app.add_subcommand(command.name, command.summary);
    names.push_back(command.name);
  }
  if (asks_for_help || name == "--version") {
    parse_arguments(app, {}, {&name, 1});
    return;
  }
  const auto nearest = nearest_name(name, names);
  if (nearest) fail("unknown command '{}'; did you mean '{}'?", printable(name), *nearest);
  fail("expected a command ({}), not '{}'", CLI::detail::join(names, ", "), printable(name));
}

}  // namespace ternd
