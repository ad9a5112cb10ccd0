#include "server/config/config_file.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <map>
#include <sstream>

#include "engine/error.h"
#include "server/config/text_file.h"
#include "server/config/values.h"
#include "server/hub/hub_name.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

const Setting* find_setting(const std::string& key) {
  const auto all = settings();
  const auto found = std::ranges::find(all, key, &Setting::key);
  return found == all.end() || key.empty() ? nullptr : &*found;
}

bool is_section(const std::string& name) {
  return std::ranges::any_of(
      settings(), [&](const Setting& setting) { return setting.key.starts_with(name + '.'); });
}

std::string last_word(std::string_view key) { return std::string(key.substr(key.rfind('.') + 1)); }

// Finds a misspelt key, one under the wrong section, and one that is spelt like its flag.
std::optional<std::string> nearest_key(const std::string& key) {
  std::vector<std::string> keys;
  for (const Setting& setting : settings()) {
    if (setting.key.empty()) continue;
    if (last_word(key) == last_word(setting.key) ||
        variable_name(last_word(key)) == variable_name(setting.long_flag())) {
      return std::string(setting.key);
    }
    keys.emplace_back(setting.key);
    keys.emplace_back(setting.key.substr(0, setting.key.find('.')));
  }
  return nearest_name(key, keys);
}

json::value scalar_to_json(const YAML::Node& node) {
  const bool is_quoted = node.Tag() != "?";
  if (is_quoted) return json::string(node.Scalar());
  if (bool truth = false; node.Scalar().size() > 1 && YAML::convert<bool>::decode(node, truth)) {
    return truth;
  }
  json::error_code error;
  json::value number = json::parse(node.Scalar(), error);
  if (!error && number.is_number()) return number;
  return json::string(node.Scalar());
}

// `budget` bounds the nodes visited, since aliases can make a cycle or an enormous tree.
json::value to_json(const YAML::Node& node, int& budget) {
  if (--budget < 0) fail("the value is too large, or contains itself");
  if (node.IsScalar()) return scalar_to_json(node);
  if (node.IsSequence()) {
    json::array items;
    for (const YAML::Node& item : node) items.push_back(to_json(item, budget));
    return items;
  }
  if (!node.IsMap()) return nullptr;
  json::object members;
  for (const auto& entry : node) {
    const std::string& name = entry.first.Scalar();
    if (!members.emplace(name, to_json(entry.second, budget)).second) {
      fail("'{}' appears twice", printable(name));
    }
  }
  return members;
}

// YAML::Load drops what follows the first document, and YAML::LoadAll never returns from a stray
// comma.
std::optional<YAML::Mark> find_second_document(const std::string& text) {
  struct DocumentFinder : YAML::EventHandler {
    using Mark = const YAML::Mark&;
    using Text = const std::string&;
    using Style = YAML::EmitterStyle::value;

    void OnDocumentStart(Mark mark) override { start = mark; }
    void OnDocumentEnd() override {}
    void OnNull(Mark, YAML::anchor_t) override {}
    void OnAlias(Mark, YAML::anchor_t) override {}
    void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
    void OnSequenceStart(Mark, Text, YAML::anchor_t, Style) override {}
    void OnSequenceEnd() override {}
    void OnMapStart(Mark, Text, YAML::anchor_t, Style) override {}
    void OnMapEnd() override {}

    YAML::Mark start;
  } finder;
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  if (parser.HandleNextDocument(finder) && parser.HandleNextDocument(finder)) return finder.start;
  return std::nullopt;
}

class ConfigReader {
 public:
  explicit ConfigReader(const fs::path& path) : path_(path) {}

  std::vector<Assignment> read() {
    std::string text = read_text_file(path_);
    // yaml-cpp does not end a line at a lone CR, so one comment would hide the whole file.
    if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
    try {
      if (const auto extra = find_second_document(text)) {
        fail("{}: expected one YAML document, with nothing after it", place(*extra));
      }
      read_map(YAML::Load(text), "");
    } catch (const YAML::Exception& error) {
      fail("{}: not valid YAML: {}", place(error.mark), printable(error.msg));
    }
    return assignments_;
  }

 private:
  std::string place(const YAML::Mark& mark) const {
    return fmt::format("{}:{}", path_.string(), mark.line + 1);
  }

  void read_map(const YAML::Node& map, const std::string& prefix) {
    if (map.IsNull()) return;
    if (!map.IsMap()) fail("{}: expected lines of 'key: value'", place(map.Mark()));
    for (const auto& entry : map) {
      read_entry(prefix + entry.first.Scalar(), entry.first.Mark(), entry.second);
    }
  }

  void read_entry(const std::string& key, const YAML::Mark& mark, const YAML::Node& value) {
    const auto [first, is_new] = lines_.emplace(key, mark.line + 1);
    if (!is_new) fail("{}: '{}' is already set on line {}", place(mark), key, first->second);
    if (is_section(key)) {
      if (value.IsMap() || value.IsNull()) return read_map(value, key + '.');
      fail("{}: '{}' is a section: put its keys on indented lines, as 'key: value'", place(mark),
           key);
    }
    const Setting* setting = find_setting(key);
    if (!setting) {
      const auto nearest = nearest_key(key);
      fail("{}: unknown key '{}'{}", place(mark), printable(key),
           nearest ? fmt::format("; did you mean '{}'?", *nearest) : "");
    }
    if (value.IsNull()) return;
    try {
      assignments_.push_back({setting, text_of(*setting, value), place(mark), key});
    } catch (const Error& error) {
      fail("{}: {}: {}", place(mark), key, error.what());
    }
  }

  std::string text_of(const Setting& setting, const YAML::Node& value) const {
    if (value.IsScalar()) {
      return setting.kind == ValueKind::kPath ? resolve(value.Scalar()) : value.Scalar();
    }
    if (setting.kind != ValueKind::kStructured) fail("expected a single value");
    int budget = 2000;
    return json::serialize(to_json(value, budget));
  }

  std::string resolve(const std::string& text) const {
    if (text.empty() || is_hub_name(text)) return text;
    const auto home = environment_variable("HOME");
    if (home && text.starts_with("~/")) return *home + text.substr(1);
    return path_.parent_path() / text;
  }

  const fs::path& path_;
  std::map<std::string, int> lines_;  // of the keys seen so far
  std::vector<Assignment> assignments_;
};

}  // namespace

std::vector<Assignment> read_config_file(const fs::path& path) { return ConfigReader(path).read(); }

}  // namespace ternd
