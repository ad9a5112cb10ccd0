#pragma once

#include <boost/json/value.hpp>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/grammar/grammar.h"
#include "engine/grammar/json_syntax.h"
#include "engine/grammar/schema_reader.h"
#include "engine/grammar/text_grammar.h"

namespace ternd::grammar {

// Adds to a grammar the JSON texts that one schema document allows. Any method may throw an Error,
// as the SchemaPolicy decides; the grammar's other nodes are then still usable.
class SchemaCompiler {
 public:
  // Keeps references to all its arguments. If `strings` is set, each string that is a value must
  // match it, whatever its schema says. If `tagged` is, values are written in that syntax.
  SchemaCompiler(const boost::json::value& root, SchemaPolicy& policy, Grammar& grammar,
                 const TextGrammar* strings = nullptr, const TaggedSyntax* tagged = nullptr);

  std::vector<Shape> shapes(const SchemaSet& schemas) { return reader_.shapes(schemas); }

  // These nodes match nothing until finish().
  NodeId value(const SchemaSet& schemas);
  NodeId value(const Shape& shape, JsonTypes types);

  // The strings of a shape that lists no values, without quotes. Unset if only their length is
  // limited.
  std::optional<NodeId> bare_string(const Shape& shape, const TextForm& form);
  NodeId bare_key(const Shape::KeyGroup& group, const TextForm& form, Bounds length = {});

  // Throws an Error if `node` matches nothing even then.
  NodeId finish(NodeId node);

 private:
  NodeId listed_value(const Shape& shape, JsonTypes types);
  NodeId array(const Shape& shape);
  std::optional<std::vector<NodeId>> listed_items(const Shape& shape);
  NodeId object(const Shape& shape);
  NodeId number(const Shape& shape, bool only_integers);
  std::string path_to_dead_end();

  const boost::json::value& root_;
  const TextGrammar* strings_;
  SchemaPolicy& policy_;
  Grammar& grammar_;
  SchemaReader reader_;
  JsonSyntax json_;
  std::map<SchemaSet, NodeId> nodes_;
  // The first schema seen that names only this type.
  std::map<std::string_view, SchemaSet> bare_types_;
  std::vector<std::pair<SchemaSet, NodeId>> unfinished_;  // a work list, which avoids recursion
  std::map<bool, NodeId> open_ranges_;                    // by whether only integers are allowed
  size_t charged_memory_;
};

}  // namespace ternd::grammar
