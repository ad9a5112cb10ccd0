#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/grammar/schema_shape.h"

namespace ternd::grammar {

// Which keys an object may have, and which schemas apply to each: what `properties`,
// `patternProperties`, `additionalProperties` and `propertyNames` say together.
class KeyRules {
 public:
  // A key must have one of the shapes in `names`, if that is set.
  KeyRules(const std::vector<const boost::json::object*>& parts,
           std::optional<std::vector<Shape>> names, SchemaPolicy& policy);

  // Whether some keyword gives a schema to keys that `properties` does not list.
  bool describes_others() const;

  // Whether unlisted keys are not all alike.
  bool tells_others_apart() const { return names_ || has_patterns_; }

  // The only keys allowed, if `propertyNames` lists them.
  std::optional<std::vector<std::string_view>> listed_names() const;

  SchemaSet schemas_of(std::string_view key) const;
  SchemaSet schemas_of_others() const;  // if they are all alike

  // The keys that may be written apart from `listed`. Unset if that cannot be enforced.
  std::optional<std::vector<Shape::KeyGroup>> groups(
      const std::vector<Shape::Property>& listed) const;

 private:
  struct Part {
    const boost::json::object* listed = nullptr;
    std::vector<std::pair<const Pattern*, const boost::json::value*>> patterns;
    const boost::json::value* others = nullptr;
  };

  struct Draft {
    Shape::KeyGroup group;
    bool is_described = false;
    bool matches_in_part = false;
  };

  void read_patterns(const boost::json::value& patterns, Part& part);
  std::vector<Draft> unlisted_keys(const std::vector<Shape::Property>& listed) const;
  std::vector<Draft> split(const std::vector<Draft>& drafts, const Pattern* pattern,
                           const boost::json::value* schema) const;
  void apply(const Part& part, std::vector<Draft>& drafts) const;

  SchemaPolicy& policy_;
  const boost::json::object* source_;
  std::vector<Part> parts_;
  std::optional<std::vector<Shape>> names_;
  bool has_patterns_ = false;
};

}  // namespace ternd::grammar
