#include "server/reply/constraints/channel_grammar.h"

#include <fmt/core.h>

#include <string>
#include <vector>

#include "server/reply/tags.h"

namespace ternd::constraints {
namespace {

using grammar::NodeId;

NodeId any_tag(const std::vector<std::string>& texts, grammar::Grammar& grammar) {
  return grammar.lexeme({.automaton = grammar::one_of_texts(texts), .takes_tags = true});
}

// A header may end by naming the type of its content.
NodeId add_header_end(grammar::Grammar& grammar) {
  std::vector<std::string> texts;
  for (const char* type : {"", " json", " code", " <|constrain|>json", "<|constrain|>json"}) {
    texts.push_back(fmt::format("{}{}", type, tags::kMessage));
  }
  return any_tag(texts, grammar);
}

// The model names the tool before the channel or after it, and often calls from `analysis`.
NodeId add_channel_calls(std::span<const CallGrammar::Callable> tools, grammar::Grammar& grammar) {
  const NodeId channel = any_tag({"<|channel|>commentary", "<|channel|>analysis"}, grammar);
  const NodeId recipient = grammar.text(fmt::format(" {}{}", tags::kRecipient, tags::kFunctions));
  const NodeId header_end = add_header_end(grammar);
  std::vector<NodeId> after_channel;
  std::vector<NodeId> before_channel;
  for (const CallGrammar::Callable& tool : tools) {
    const NodeId name = grammar.text(tool.name);
    after_channel.push_back(grammar.sequence({name, header_end, tool.arguments}));
    before_channel.push_back(grammar.sequence({name, channel, header_end, tool.arguments}));
  }
  return grammar.any_of({grammar.sequence({channel, recipient, grammar.any_of(after_channel)}),
                         grammar.sequence({recipient, grammar.any_of(before_channel)})});
}

}  // namespace

NodeId add_channel_reply(const ReplyPlan& plan, std::span<const CallGrammar::Callable> tools,
                         NodeId limited_answer, grammar::Grammar& grammar) {
  const bool is_free = !plan.requires_call && !plan.limits_answer();
  const grammar::AutomatonPtr& body = text_automata(plan.format).reasoning;
  const NodeId answer =
      is_free ? grammar.lexeme({.automaton = body, .may_stop = true, .takes_tags = true})
              : limited_answer;
  const NodeId calls = add_channel_calls(tools, grammar);
  if (plan.format.is_in_answer) {
    return plan.requires_call ? grammar.sequence({grammar.tag(tags::kNextMessage), calls}) : answer;
  }

  const NodeId to_next_header =
      grammar.sequence({grammar.lexeme({.automaton = body, .takes_tags = true}),
                        grammar.tag(tags::kNextMessage.substr(tags::kMessageEnd.size()))});
  const NodeId last = grammar.any_of({calls, grammar.sequence({grammar.tag(tags::kFinalChannel),
                                                               add_header_end(grammar), answer})});
  const NodeId remark =
      grammar.sequence({grammar.tag("<|channel|>commentary<|message|>"), to_next_header, last});
  const NodeId after_reasoning = is_free ? grammar.any_of({remark, last}) : last;
  if (plan.format.thinking == Thinking::kNever) return after_reasoning;
  const NodeId from_reasoning = grammar.sequence({to_next_header, after_reasoning});
  if (plan.format.thinking == Thinking::kOpen) return from_reasoning;
  return grammar.any_of(
      {grammar.sequence({grammar.tag(tags::kAnalysisHeader), from_reasoning}), after_reasoning});
}

}  // namespace ternd::constraints
