#include "engine/grammar/schema_policy.h"

#include <string>
#include <unordered_set>
#include <vector>

#include "engine/base/quote.h"
#include "engine/grammar/json_types.h"

namespace ternd::grammar {
namespace {

// Finds the shortest path, such as orders[].address.zip, to a value that a schema applies to.
class PathFinder {
 public:
  explicit PathFinder(const boost::json::value& root) : root_(root) { reach(&root, ""); }

  // Empty for the whole document.
  std::string path_to(const boost::json::object* schema) && {
    for (current_ = 0; current_ < reached_.size(); ++current_) {
      if (reached_[current_].schema == schema) return current_path();
      reach_from(*reached_[current_].schema);
    }
    return "";
  }

 private:
  struct Reached {
    const boost::json::object* schema;
    size_t parent;
    std::string step;
  };

  void reach(const boost::json::value* schema, std::string step) {
    if (schema == nullptr || !schema->is_object() || !seen_.insert(schema).second) return;
    reached_.push_back({&schema->get_object(), current_, std::move(step)});
  }

  void reach_from(const boost::json::object& schema) {
    for (const auto& entry : schema) {
      const std::string_view keyword = entry.key();
      const boost::json::value& value = entry.value();
      if (keyword == "$ref") {
        reach(follow_reference(root_, value), "");
      } else if (keyword == "allOf" || keyword == "anyOf" || keyword == "oneOf") {
        for (const boost::json::value& part : one_or_many(&value)) reach(&part, "");
      } else if (keyword == "items" || keyword == "prefixItems" || keyword == "additionalItems") {
        reach_items(value);
      } else if (keyword == "additionalProperties" || keyword == "propertyNames") {
        reach(&value, ".*");
      } else if (keyword == "properties" || keyword == "patternProperties") {
        reach_members(value, keyword == "properties");
      }
    }
  }

  void reach_items(const boost::json::value& items) {
    const auto schemas = one_or_many(&items);
    for (size_t i = 0; i < schemas.size(); ++i) {
      reach(&schemas[i], items.is_array() ? fmt::format("[{}]", i) : "[]");
    }
  }

  void reach_members(const boost::json::value& members, bool are_named) {
    if (!members.is_object()) return;
    for (const auto& member : members.get_object()) {
      reach(&member.value(), are_named ? "." + std::string(member.key()) : ".*");
    }
  }

  std::string current_path() const {
    std::vector<std::string_view> steps;
    for (size_t i = current_; i != 0; i = reached_[i].parent) steps.push_back(reached_[i].step);
    std::string path;
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) path += *step;
    return path.starts_with('.') ? path.substr(1) : path;
  }

  const boost::json::value& root_;
  std::vector<Reached> reached_;
  std::unordered_set<const boost::json::value*> seen_;
  size_t current_ = 0;
};

}  // namespace

void SchemaPolicy::cannot_enforce(std::string_view keyword, const boost::json::object* schema,
                                  std::string_view reason) const {
  const bool is_vital = mode_ == Mode::kLooseAnswer && (keyword == "$ref" || keyword == "type");
  if (!is_strict() && !is_vital) return;
  const std::string path = schema != nullptr ? PathFinder(*root_).path_to(schema) : "";
  fail("its keyword {}{} cannot be enforced{}{}", quote(keyword),
       path.empty() ? "" : " at " + quote(path), reason.empty() ? "" : ": ", reason);
}

}  // namespace ternd::grammar
