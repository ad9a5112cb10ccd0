#pragma once

#include <yaml-cpp/yaml.h>

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

// What yaml-cpp's tree of nodes leaves out. Faults are thrown as a YAML::Exception.
namespace ternd {

struct YamlOutline {
  std::optional<YAML::Mark> second_document;
  std::set<int> aliased;  // the `Mark::pos` of each node that an alias refers to
};

YamlOutline outline_yaml(const std::string& text);

// A map's keys and values, and after them those that `<<` merges in and that it lacks.
std::vector<std::pair<YAML::Node, YAML::Node>> merged_entries(const YAML::Node& map);

}  // namespace ternd
