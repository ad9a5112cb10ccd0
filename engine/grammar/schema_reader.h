#pragma once

#include <boost/json/value.hpp>
#include <map>
#include <utility>
#include <vector>

#include "engine/grammar/discriminator_index.h"
#include "engine/grammar/schema_shape.h"

namespace ternd::grammar {

// Whether `schema` has this keyword, and otherwise only a title, a description or a default.
bool has_only(const boost::json::value& schema, std::string_view keyword);

// Resolves the references and combinations in one JSON Schema document, a level at a time.
class SchemaReader {
 public:
  // Keeps references to both arguments. The shapes that it returns point into `root`.
  SchemaReader(const boost::json::value& root, SchemaPolicy& policy)
      : root_(root), policy_(policy) {
    policy.begin_document(root);
  }

  // A value is valid if it has one of these shapes. Throws an Error as the policy says, and for a
  // schema that is too deep or has too many alternatives.
  std::vector<Shape> shapes(const SchemaSet& schemas, JsonTypes types = {JsonTypes::kAll});

  // Returns the set with each schema that is only a reference replaced by its target.
  SchemaSet simplified(const SchemaSet& schemas) const;

 private:
  struct Alternative {
    std::vector<const boost::json::object*> parts;
    // The branch taken in each `oneOf`.
    std::vector<std::pair<const boost::json::array*, size_t>> branches;
  };
  using Alternatives = std::vector<Alternative>;

  Alternatives expand_all(const SchemaSet& schemas);
  Alternatives expand(const boost::json::value& schema);
  Alternatives expand_object(const boost::json::object& schema);
  Alternatives expand_branches(const boost::json::array& branches, bool is_exclusive);
  Alternatives combine(const Alternatives& left, const Alternatives& right);
  const boost::json::value* resolve(const boost::json::value& reference) const;
  std::vector<Shape> merge_each(const Alternatives& alternatives,
                                JsonTypes types = {JsonTypes::kAll});
  void check_one_of(const Alternatives& alternatives, const std::vector<Shape>& shapes);
  const ListedValues& listed_values(const SchemaSet& schemas);
  bool excludes(const Shape& written, const Shape& other, int depth);
  bool excludes_by_property(const Shape& written, const Shape::Property& theirs, int depth);

  const boost::json::value& root_;
  SchemaPolicy& policy_;
  SchemaSet path_;  // the schemas being expanded
  std::map<SchemaSet, ListedValues> listed_;
};

}  // namespace ternd::grammar
