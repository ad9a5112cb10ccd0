#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/error.h"

namespace ternd {

struct Config;

// A command takes the flags of the sections that concern it.
enum class Section {
  kModel,
  kDownload,
  kChat,
  kServer,
  kState,
  kEngine,
  kSampling,
  kReply,  // defaults for requests over HTTP
  kLog,
};

enum class ValueKind {
  kPlain,
  kPath,        // in a file, relative to that file's folder
  kStructured,  // JSON text; in a file, also YAML
  kTextTree,    // like kStructured, but the YAML's scalars all stay text, as they were typed
  kCumulative,  // each use of its flag adds to it
  kList,        // a JSON array of strings: each use of its flag, or a file's list or single value
  kModelList,   // read into `Assignment::parts`
};

// One row of the table that drives the flags, the TERND_* variables and the YAML keys.
struct Setting {
  Section section;
  std::string_view key;         // "server.port"; empty for one that has only a flag
  std::string_view flags;       // "-c,--ctx-size"; empty for one that has only a key
  std::string_view value_name;  // empty for a switch; in brackets if it may be left out
  std::string_view help;        // empty keeps it out of --help
  void (*apply)(Config& config, const std::string& value);  // throws an Error for a bad value
  ValueKind kind = ValueKind::kPlain;

  std::string long_flag() const;  // empty if it has none
  std::string variable() const;   // from the key, or else from the flag
};

// Settings are applied in this order, so of two that overlap, the narrower one comes later.
std::span<const Setting> settings();

// These give null if no setting has the key, or the flag in any of its spellings.
const Setting* find_setting(std::string_view key);
const Setting* find_flag(std::string_view flag);

// For a flag that is another way to give a key: applies the key's setting, and records the choice.
void assign(Config& config, std::string_view key, const std::string& value);

// TERND_SERVER_PORT for "server.port", TERND_API_KEY for "--api-key".
std::string variable_name(std::string_view key_or_flag);

// A fault inside a structured value.
struct PartError : Error {
  PartError(std::string where, const std::string& message)
      : Error(message), part(std::move(where)) {}

  std::string part;  // such as "[1].limits"
};

// One value for one setting, not yet checked.
struct Assignment {
  // Throws `error` again, saying where the value came from.
  [[noreturn]] void reject(const Error& error) const;

  const Setting* setting;
  std::string value;
  std::string origin;  // "--port", "TERND_SERVER_PORT" or "ternd.yaml:7"
  std::string key;     // set only if `origin` does not name the setting
  std::map<std::string, std::string> part_origins;  // the line of each part of a structured value
  std::vector<Assignment> parts;  // the entries of a list of models, and the settings of an entry
};

// Adds one use of a flag or a variable to the values that come from the same kind of place.
void add_use(std::vector<Assignment>& layer, const Setting& setting, const std::string& value,
             const std::string& origin);

// Applies the values that come from one kind of place. Throws an Error that says where a bad one
// is.
void apply_layer(Config& config, std::vector<Assignment> layer);

}  // namespace ternd
