#pragma once

#include <boost/json/value.hpp>
#include <map>
#include <utility>
#include <vector>

#include "engine/grammar/grammar.h"
#include "engine/grammar/json_syntax.h"
#include "engine/grammar/schema_reader.h"

namespace ternd::grammar {

// Adds to a grammar the JSON texts that one schema document allows. Every method throws an Error
// as the policy says; the grammar's other nodes are then still sound.
class SchemaCompiler {
 public:
  // Keeps all three.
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
  std::map<std::string_view, SchemaSet> bare_types_;      // the first schema of each
  std::vector<std::pair<SchemaSet, NodeId>> unfinished_;  // so that depth takes no stack
  std::map<bool, NodeId> open_ranges_;                    // by whether only integers are allowed
  size_t charged_memory_;
};

}  // namespace ternd::grammar
