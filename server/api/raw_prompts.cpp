#include "server/api/raw_prompts.h"

#include <fmt/core.h>

namespace ternd::api {
namespace {

constexpr size_t kMaxSequences = 1024;  // prompts times choices
// The total over all sequences, since each keeps its own copy.
constexpr size_t kMaxBiases = 1 << 22;

RawPrompt parse_raw_prompt(const Field& field, int vocabulary) {
  if (!Field(field.value()).is_string() && !field.is_array()) {
    field.refuse("must be a string or an array of token ids");
  }
  if (field.is_string() ? field.string().empty() : field.size() == 0) {
    field.refuse("must not be empty");
  }
  if (field.is_string()) return std::string(field.string());
  return field.tokens(vocabulary);
}

bool is_list_of_prompts(const Field& field) {
  return field.is_array() && (field.item(0).is_string() || field.item(0).is_array());
}

}  // namespace

size_t count_raw_prompts(const Field& field) {
  return is_list_of_prompts(field) ? field.size() : 1;
}

std::vector<RawPrompt> parse_raw_prompts(const Field& field, int vocabulary) {
  if (!is_list_of_prompts(field)) return {parse_raw_prompt(field, vocabulary)};
  std::vector<RawPrompt> prompts;
  for (const Field& item : field) prompts.push_back(parse_raw_prompt(item, vocabulary));
  return prompts;
}

void check_choice_count(const Field& body, const Field& field, size_t prompts,
                        const CompletionRequest& request) {
  const size_t choices = prompts * request.choices;
  if (choices > kMaxSequences) {
    field.refuse(fmt::format("times 'n' may give up to {} choices", kMaxSequences));
  }
  if (request.sampling.logit_bias.size() * choices > kMaxBiases) {
    body["logit_bias"].refuse(
        fmt::format("times the number of choices may have up to {} entries", kMaxBiases));
  }
}

}  // namespace ternd::api
