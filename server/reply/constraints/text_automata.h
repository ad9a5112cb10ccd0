#pragma once

#include <memory>

#include "engine/grammar/automaton.h"
#include "engine/grammar/token_index.h"

namespace ternd::constraints {

// Automata for the parts of a reply that are not JSON. They keep ReplyParser's markup out.
struct TextAutomata {
  grammar::AutomatonPtr reasoning;       // through </think>, with no call in it
  grammar::AutomatonPtr prose;           // through <tool_call>
  grammar::AutomatonPtr call_start;      // {"name": " with any white space
  grammar::AutomatonPtr typed_start;     // the same after "type": "function", as Llama writes it
  grammar::AutomatonPtr first_prose;     // prose that opens neither a block nor an untagged call
  grammar::AutomatonPtr later_prose;     // first_prose that does not continue a list of calls
  grammar::AutomatonPtr parameter_key;   // through >
  grammar::AutomatonPtr parameter_text;  // through a line break and </parameter>
  grammar::AutomatonPtr parameter_line;  // through a line break
  // Like the two above, but they do not start with a bracket, which would be read as JSON.
  grammar::AutomatonPtr unbracketed_text;
  grammar::AutomatonPtr unbracketed_line;
};

const TextAutomata& text_automata();

// Indexes the vocabulary for grammars that are made of these automata and of JSON.
std::shared_ptr<const grammar::TokenIndex> index_tokens(const Tokenizer& tokenizer);

}  // namespace ternd::constraints
