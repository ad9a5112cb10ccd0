#pragma once

#include <memory>

#include "engine/grammar/automaton.h"
#include "engine/grammar/token_index.h"

namespace ternd::constraints {

// The stretches of a reply that are not JSON. They keep out what ReplyParser would take for markup.
struct ReplyText {
  grammar::AutomatonPtr reasoning;    // through </think>, with no call in it
  grammar::AutomatonPtr prose;        // through <tool_call>
  grammar::AutomatonPtr call_start;   // {"name": " with any white space
  grammar::AutomatonPtr typed_start;  // the same after "type": "function", as Llama writes it
  grammar::AutomatonPtr first_prose;  // prose that opens neither a block nor an untagged call
  grammar::AutomatonPtr
      later_prose;  // the same, nor anything that would go on with a list of calls
  grammar::AutomatonPtr parameter_key;   // through >
  grammar::AutomatonPtr parameter_text;  // through a line break and </parameter>
  grammar::AutomatonPtr parameter_line;  // through a line break
  // Those two, where an array or an object would do as well: they do not start as one.
  grammar::AutomatonPtr unbracketed_text;
  grammar::AutomatonPtr unbracketed_line;
};

const ReplyText& reply_text();

// For grammars made of these and of JSON.
std::shared_ptr<const grammar::TokenIndex> index_tokens(const Tokenizer& tokenizer);

}  // namespace ternd::constraints
