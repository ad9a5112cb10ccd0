#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/grammar/automaton.h"
#include "engine/grammar/tagged_syntax.h"
#include "engine/grammar/token_index.h"
#include "server/reply/reply_format.h"

namespace ternd::constraints {

// Automata for the parts of a reply that are not JSON. They keep ReplyParser's markup out.
struct TextAutomata {
  CallFormPtr marked_form;  // the form of a call within prose, which a bare form cannot be

  grammar::AutomatonPtr reasoning_opening;   // after any white space
  grammar::AutomatonPtr reasoning;           // through its closing, with no call in it
  grammar::AutomatonPtr reasoning_or_call;   // through its closing or the start of a call
  grammar::AutomatonPtr reasoning_any_text;  // through its closing, where calls are only text

  grammar::AutomatonPtr prose;        // through the marker of `marked_form`
  grammar::AutomatonPtr call_start;   // {"name": " with any white space
  grammar::AutomatonPtr typed_start;  // the same after "type": "function", as Llama writes it
  grammar::AutomatonPtr first_prose;  // prose that opens neither a block nor an untagged call
  grammar::AutomatonPtr later_prose;  // first_prose that does not continue a list of calls

  std::optional<grammar::TaggedSyntax> tagged;  // if the form's strings lie between tags

  // The rest are set if the form has parameters.
  std::vector<std::string> not_in_values;  // what a bare string may not hold before its closing
  grammar::AutomatonPtr parameter_key;     // through the first byte after the key
  grammar::AutomatonPtr parameter_text;    // through the value's closing
  grammar::AutomatonPtr parameter_line;    // through the first byte of that closing
  // Like the two above, but they do not start with a bracket, which would be read as JSON.
  grammar::AutomatonPtr unbracketed_text;
  grammar::AutomatonPtr unbracketed_line;
};

// Made once for each form of call and of reasoning, and kept.
const TextAutomata& text_automata(const ReplyFormat& format);

// Indexes the vocabulary for grammars that are made of JSON and of these formats' automata.
std::shared_ptr<const grammar::TokenIndex> index_tokens(const Tokenizer& tokenizer,
                                                        std::span<const ReplyFormat> formats);

}  // namespace ternd::constraints
