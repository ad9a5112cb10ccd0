#pragma once

#include <boost/json/value.hpp>
#include <map>
#include <utility>
#include <vector>

#include "engine/grammar/grammar.h"
#include "engine/grammar/json_syntax.h"
#include "engine/grammar/schema_reader.h"

namespace ternd::grammar {

// Adds to a grammar the JSON texts that one schema document allows. Any method may throw an Error,
// as the SchemaPolicy decides; the grammar's other nodes are then still usable.
class SchemaCompiler {
 public:
  // Keeps references to all three arguments.
  SchemaCompiler(const boost::json::value& root, SchemaPolicy& policy, Grammar& grammar);

  std::vector<Shape> shapes(const SchemaSet& schemas) { return reader_.shapes(schemas); }

  // These nodes match nothing until finish().
  NodeId value(const SchemaSet& schemas);
  NodeId value(const Shape& shape, JsonTypes types);

  // Throws an Error if `node` matches nothing even then.
  NodeId finish(NodeId node);

 private:
  NodeId listed_value(const Shape& shape, JsonTypes types);
  NodeId array(const Shape& shape);
  NodeId object(const Shape& shape);
  NodeId number(const Shape& shape, bool only_integers);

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
