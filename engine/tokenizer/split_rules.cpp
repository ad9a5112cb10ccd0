#include "engine/tokenizer/split_rules.h"

#include <algorithm>
#include <string>

#include "engine/base/error.h"
#include "engine/base/quote.h"

namespace ternd::tokenizer {
namespace {

// In each pattern, a branch that scans a run and fails is followed by one that consumes the run,
// and only single characters repeat. So matching is linear and needs no stack.
constexpr std::string_view kLlama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::pair<std::string_view, std::string_view> kRulesOfArchitectures[] = {
    {"qwen2", "qwen2"},
    {"qwen3", "qwen2"},
    {"qwen3moe", "qwen2"},
    {"qwen35", "qwen35"},
    {"qwen35moe", "qwen35"}};

}  // namespace

std::span<const SplitRule> split_rules() {
  static const SplitRule rules[] = {
      {.names = {"gpt-2", "phi-2", "mpt", "olmo"}, .patterns = {kGpt2Pattern}},
      {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3"},
       .patterns = {kLlama3Pattern},
       .ignore_merges = true,
       .adds_bos = true},
      {.names = {"smaug-bpe", "dbrx"}, .patterns = {kLlama3Pattern}},
      {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {kQwen2Pattern}, .composes = true},
      {.names = {"stablelm2", "megrez"}, .patterns = {kQwen2Pattern}},
      {.names = {"qwen35"}, .patterns = {kQwen35Pattern}, .composes = true},
      {.names = {"smollm", "starcoder", "refact", "command-r"},
       .patterns = {kDigitPattern, kGpt2Pattern}},
      {.names = {"tekken"}, .patterns = {kTekkenPattern}, .ignore_merges = true, .adds_bos = true},
      {.names = {"default"},
       .patterns = {R"([\p{P}\$\+<=>\^~\|]+)", kGpt2Pattern, R"(\p{N}+)", "[0-9][0-9][0-9]"}},
  };
  return rules;
}

const SplitRule& find_split_rule(std::string_view name) {
  std::string known;
  for (const SplitRule& rule : split_rules()) {
    if (std::find(rule.names.begin(), rule.names.end(), name) != rule.names.end()) return rule;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", rule.names[0]);
  }
  fail("pre-tokenizer {} is not supported; the supported ones are {}", quote(name), known);
}

const SplitRule& split_rule_of(const gguf::Metadata& metadata) {
  const std::string name = metadata.string("tokenizer.ggml.pre").value_or("");
  if (!name.empty()) return find_split_rule(name);
  const std::string architecture = metadata.string("general.architecture").value_or("");
  for (const auto& [known, rule] : kRulesOfArchitectures) {
    if (known == architecture) return find_split_rule(rule);
  }
  fail(
      "tokenizer.ggml.pre is missing, and models of the architecture {} split text in several "
      "ways; convert the model again, or name its way with `gguf-new-metadata --pre-tokenizer`",
      quote(architecture));
}

}  // namespace ternd::tokenizer
