#include "server/config/config_file.h"

#include <algorithm>
#include <map>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/values.h"
#include "server/base/files.h"
#include "server/base/user_folders.h"
#include "server/config/models.h"
#include "server/config/yaml_document.h"
#include "server/hub/hub_name.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

constexpr size_t kMaxListedModels = 256;
constexpr std::string_view kBackslashAdvice =
    "a backslash in double quotes starts an escape, so put a Windows path in single quotes or none";

bool is_section(const std::string& name) {
  return std::ranges::any_of(
      settings(), [&](const Setting& setting) { return setting.key.starts_with(name + '.'); });
}

std::string last_word(std::string_view key) { return std::string(key.substr(key.rfind('.') + 1)); }

// Finds a misspelt key, one under the wrong section, and one that is spelt like its flag.
std::optional<std::string> nearest_key(const std::string& key) {
  std::vector<std::string> keys;
  std::optional<std::string> like_flag;
  for (const Setting& setting : settings()) {
    if (setting.key.empty()) continue;
    if (last_word(key) == last_word(setting.key)) return std::string(setting.key);
    if (variable_name(last_word(key)) == variable_name(setting.long_flag()))
      like_flag = setting.key;
    keys.emplace_back(setting.key);
    keys.emplace_back(setting.key.substr(0, setting.key.find('.')));
  }
  return like_flag ? like_flag : nearest_name(key, keys);
}

// In an entry of `models`, the keys of `model` stand without it.
std::string name_in_entry(std::string_view key) {
  return std::string(key.starts_with("model.") ? key.substr(key.find('.') + 1) : key);
}

std::vector<const Setting*> entry_settings() {
  std::vector<const Setting*> found;
  for (const auto table : {settings(), offer_settings()}) {
    for (const Setting& setting : table) {
      if (is_model_key(setting.key)) found.push_back(&setting);
    }
  }
  return found;
}

// Gives the setting that `name` means in an entry of `models`. Throws an Error if there is none.
const Setting& entry_setting(const std::string& name) {
  std::vector<std::string> names;
  for (const Setting* setting : entry_settings()) {
    if (name_in_entry(setting->key) == name) return *setting;
    names.push_back(name_in_entry(setting->key));
    names.push_back(names.back().substr(0, names.back().find('.')));
  }
  if (find_setting(name) != nullptr && !is_model_key(name)) {
    fail("all models share this setting, so it goes at the top level");
  }
  if (name == "model") fail("unknown key; did you mean 'path'?");
  if (name == "alias") fail("unknown key; did you mean 'aliases'?");
  std::optional<std::string> nearest = nearest_name(name, names);
  if (const auto key = nearest_key(name); !nearest && key && is_model_key(*key)) {
    nearest = name_in_entry(*key);
  }
  if (nearest) fail("unknown key; did you mean '{}'?", *nearest);
  fail(
      "unknown key; an entry has the keys of 'model', and aliases, default, load, idle_unload, "
      "engine, cache, speculation, sampling and reasoning");
}

json::value scalar_to_json(const YAML::Node& node) {
  const bool is_quoted = node.Tag() != "?";
  if (is_quoted) return json::string(node.Scalar());
  if (bool truth = false; node.Scalar().size() > 1 && YAML::convert<bool>::decode(node, truth)) {
    return truth;
  }
  json::value number = try_parse_json(node.Scalar(), 1).value_or(nullptr);
  if (nearest_double(number)) return number;
  return json::string(node.Scalar());
}

std::string place_in(const fs::path& path, const YAML::Mark& mark) {
  return fmt::format("{}:{}", path.string(), mark.line + 1);
}

// Turns a structured value into JSON, and notes where each part of it is.
class TreeReader {
 public:
  TreeReader(const fs::path& path, Assignment& assignment) : path_(path), assignment_(assignment) {}

  json::value read(const YAML::Node& node, const std::string& part = "", int depth = 0) {
    // Aliases can make a cycle or an enormous tree.
    if (depth > kMaxDepth || ++nodes_ > kMaxNodes)
      fail("the value is too large, or contains itself");
    if (node.IsSequence()) return read_items(node, part, depth);
    if (node.IsMap()) return read_members(node, part, depth);
    if (!node.IsScalar()) return nullptr;
    if (assignment_.setting->kind != ValueKind::kStructured) return json::string(node.Scalar());
    return scalar_to_json(node);
  }

 private:
  static constexpr int kMaxDepth = 32;
  static constexpr int kMaxNodes = 100'000;

  json::array read_items(const YAML::Node& list, const std::string& part, int depth) {
    json::array items;
    for (const YAML::Node& item : list) {
      const std::string inner = fmt::format("{}[{}]", part, items.size());
      assignment_.part_origins[inner] = place_in(path_, item.Mark());
      items.push_back(read(item, inner, depth + 1));
    }
    return items;
  }

  json::object read_members(const YAML::Node& map, const std::string& part, int depth) {
    json::object members;
    for (const auto& entry : merged_entries(map)) {
      const std::string name = entry.first.Scalar();
      const std::string inner = fmt::format("{}.{}", part, name);
      assignment_.part_origins[inner] = place_in(path_, entry.first.Mark());
      if (members.contains(name)) {
        throw PartError(inner, fmt::format("'{}' appears twice", printable(name)));
      }
      members.emplace(name, read(entry.second, inner, depth + 1));
    }
    return members;
  }

  const fs::path& path_;
  Assignment& assignment_;
  int nodes_ = 0;
};

// Guesses the cause of a syntax error, where yaml-cpp's own message would not tell it.
std::string likely_cause(std::string_view text) {
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (has("\n\t")) return "; indent with spaces, not tabs";
  if (has("```")) return "; remove the ``` lines that were copied with it";
  if (has("\u00A0")) return "; it has no-break spaces (U+00A0), which must be plain ones";
  for (const std::string_view line : split_list(text, '\n')) {
    if (line.find('\\', line.find('"')) != line.npos) return fmt::format("; {}", kBackslashAdvice);
  }
  return {};
}

class ConfigReader {
 public:
  explicit ConfigReader(const fs::path& path) : path_(path) {}

  std::vector<Assignment> read() {
    read_document(read_text_file(path_), [this](const YAML::Node& map) { read_map(map, ""); });
    return assignments_;
  }

  Assignment read_models_alone(std::string text) {
    Assignment list{find_setting("models"), "", path_.string()};
    read_document(std::move(text), [&](const YAML::Node& node) { read_models(node, list); });
    return list;
  }

 private:
  std::string place(const YAML::Mark& mark) const { return place_in(path_, mark); }

  template <typename Read>
  void read_document(std::string text, Read read_root) {
    // yaml-cpp does not end a line at a lone CR, so one comment would hide the whole file.
    if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
    try {
      outline_ = outline_yaml(text);
      if (const auto& extra = outline_.second_document) {
        fail("{}: expected one YAML document, with nothing after it", place(*extra));
      }
      read_root(YAML::Load(text));
    } catch (const YAML::Exception& error) {
      fail("{}: not valid YAML: {}{}", place(error.mark), printable(error.msg), likely_cause(text));
    }
  }

  void read_map(const YAML::Node& map, const std::string& prefix) {
    if (map.IsNull()) return;
    if (!map.IsMap()) fail("{}: expected lines of 'key: value'", place(map.Mark()));
    for (const auto& [name, value] : merged_entries(map)) {
      if (prefix.empty() && only_holds_anchors(name.Scalar(), value)) continue;
      read_entry(prefix + name.Scalar(), name.Mark(), value);
    }
  }

  // An entry such as `defaults: &defaults`, or Compose's `x-defaults`, is no setting.
  bool only_holds_anchors(const std::string& key, const YAML::Node& value) const {
    if (is_section(key) || find_setting(key) != nullptr) return false;
    const auto is_aliased = [this](const YAML::Node& node) {
      return outline_.aliased.contains(node.Mark().pos);
    };
    if (key.starts_with("x-") || is_aliased(value)) return true;
    return value.IsMap() && value.size() > 0 &&
           std::all_of(value.begin(), value.end(),
                       [&](const auto& entry) { return is_aliased(entry.second); });
  }

  void note_line(const std::string& key, const YAML::Mark& mark) {
    const auto [first, is_new] = lines_.emplace(key, mark.line + 1);
    if (is_new) return;
    fail("{}: '{}' is already set on line {}", place(mark), printable(key), first->second);
  }

  void check_section(const std::string& key, const YAML::Mark& mark,
                     const YAML::Node& value) const {
    if (value.IsMap() || value.IsNull()) return;
    fail("{}: '{}' is a section: put its keys on indented lines, as 'key: value'", place(mark),
         key);
  }

  void read_entry(const std::string& key, const YAML::Mark& mark, const YAML::Node& value) {
    note_line(key, mark);
    if (is_section(key)) {
      check_section(key, mark, value);
      return read_map(value, key + '.');
    }
    if (std::ranges::count(offer_settings(), key, &Setting::key) > 0) {
      fail("{}: only an entry of 'models' has '{}'", place(mark), name_in_entry(key));
    }
    const Setting* setting = find_setting(key);
    if (!setting) {
      const auto nearest = nearest_key(key);
      fail("{}: unknown key '{}'{}", place(mark), printable(key),
           nearest ? fmt::format("; did you mean '{}'?", *nearest) : "");
    }
    if (value.IsNull()) return;
    Assignment& assignment = assignments_.emplace_back(Assignment{setting, "", place(mark), key});
    if (setting->kind == ValueKind::kModelList) return read_models(value, assignment);
    read_value(value, assignment);
  }

  void read_models(const YAML::Node& list, Assignment& models) {
    if (!list.IsSequence() || list.size() > kMaxListedModels) {
      models.reject(Error(fmt::format("expected a list of up to {} items, each starting '- path:'",
                                      kMaxListedModels)));
    }
    for (const YAML::Node& item : list) {
      Assignment entry{models.setting, "", place(item.Mark()),
                       fmt::format("models[{}]", models.parts.size())};
      if (item.IsScalar()) read_model_key("path", item.Mark(), item, entry);
      if (item.IsMap()) read_model_keys(item, "", entry);
      models.parts.push_back(std::move(entry));
    }
  }

  void read_model_keys(const YAML::Node& map, const std::string& prefix, Assignment& entry) {
    for (const auto& [name, value] : merged_entries(map)) {
      read_model_key(prefix + name.Scalar(), name.Mark(), value, entry);
    }
  }

  void read_model_key(const std::string& name, const YAML::Mark& mark, const YAML::Node& value,
                      Assignment& entry) {
    Assignment assignment{nullptr, "", place(mark), entry.key + '.' + name};
    note_line(assignment.key, mark);
    if (name != "model" && is_section(name)) {
      check_section(assignment.key, mark, value);
      if (value.IsMap()) read_model_keys(value, name + '.', entry);
      return;
    }
    try {
      assignment.setting = &entry_setting(name);
    } catch (const Error& error) {
      assignment.reject(error);
    }
    if (value.IsNull()) return;
    read_value(value, assignment);
    entry.parts.push_back(std::move(assignment));
  }

  void read_value(const YAML::Node& value, Assignment& assignment) const {
    try {
      assignment.value = text_of(value, assignment);
    } catch (const Error& error) {
      assignment.reject(error);
    }
  }

  std::string text_of(const YAML::Node& value, Assignment& assignment) const {
    const ValueKind kind = assignment.setting->kind;
    if (value.IsScalar()) {
      if (kind == ValueKind::kList) return json_text(json::array{json::string(value.Scalar())});
      return kind == ValueKind::kPath ? resolve(value.Scalar()) : value.Scalar();
    }
    if (kind == ValueKind::kPlain || kind == ValueKind::kPath) fail("expected a single value");
    return json_text(TreeReader(path_, assignment).read(value));
  }

  std::string resolve(const std::string& text) const {
    if (text.empty() || is_hub_name(text)) return text;
    if (printable(text) != text) fail("the path has a control character; {}", kBackslashAdvice);
    const bool is_at_home = text.size() > 1 && *fs::path(text).begin() == "~";
    if (is_at_home && !home_folder().empty()) return home_folder().string() + text.substr(1);
    return (path_.parent_path() / text).string();
  }

  const fs::path& path_;
  YamlOutline outline_;
  std::map<std::string, int> lines_;  // of the keys seen so far
  std::vector<Assignment> assignments_;
};

}  // namespace

std::vector<Assignment> read_config_file(const fs::path& path) { return ConfigReader(path).read(); }

Assignment read_model_list(const std::string& variable, const std::string& text) {
  const fs::path name = variable;
  return ConfigReader(name).read_models_alone(text);
}

}  // namespace ternd
