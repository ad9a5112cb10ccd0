#include <algorithm>
#include <climits>
#include <limits>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/base/files.h"
#include "server/base/sampling_ranges.h"
#include "server/config/config.h"
#include "server/config/setting_rows.h"
#include "server/models/dry_breakers.h"
#include "server/models/sampler_list.h"

namespace ternd {
namespace {

float parse_float(Text text, RealRange range) {
  return static_cast<float>(parse_real(text, range.min, range.max));
}

// To llama-server, a negative temperature means 0.
void set_temperature(Config& config, Text text) {
  const RealRange range{-kTemperatureRange.max, kTemperatureRange.max};
  config.sampling.temperature = std::max(parse_float(text, range), 0.0F);
}

// A shell makes it hard to type a line break, so llama-server takes \n and the like.
std::vector<std::string> parse_escaped_items(Text text) {
  constexpr std::string_view kLetters = "nrt'\"\\";
  constexpr std::string_view kMeanings = "\n\r\t'\"\\";
  std::vector<std::string> items = parse_items(text);
  for (std::string& item : items) {
    for (size_t at = 0; at + 1 < item.size(); ++at) {
      const size_t letter = item[at] == '\\' ? kLetters.find(item[at + 1]) : std::string::npos;
      if (letter != std::string::npos) item.replace(at, 2, 1, kMeanings[letter]);
    }
  }
  return items;
}

void set_dry_breakers(Config& config, Text text) {
  std::vector<std::string> breakers = parse_escaped_items(text);
  std::erase(breakers, "none");
  check_dry_breakers(breakers);
  config.sampling.dry_breakers = std::move(breakers);
}

void set_logit_bias(Config& config, Text text) {
  config.sampling.logit_bias.clear();
  for (const std::string& item : parse_items(text)) {
    const size_t sign = item.find_first_of("+-");
    if (sign == std::string::npos) {
      fail("expected a token's id, + or - and a bias, as in 15043+1, not '{}'", printable(item));
    }
    const std::string size = item.substr(sign + 1);
    const float bias = item[sign] == '-' && lower_case(size) == "inf"
                           ? std::numeric_limits<float>::infinity()
                           : parse_float(size, {0, kMaxLogitBias});
    config.sampling.logit_bias.emplace_back(parse_int(item.substr(0, sign), 0, INT_MAX),
                                            item[sign] == '-' ? -bias : bias);
  }
}

void set_seed(Config& config, Text text) {
  const int64_t seed = parse_integer(text, -1, INT64_MAX);
  config.reply.seed = seed < 0 ? std::nullopt : std::optional<uint64_t>(seed);
}

void set_samplers(Config& config, Text text) {
  config.reply.samplers.clear();
  for (const std::string& item : parse_items(text)) {
    for (const std::string_view word : split_list(item, ';')) {
      const std::optional<char> letter = sampler_letter(word);
      if (!letter) fail("there is no sampler named '{}'; {}", printable(word), sampler_order());
      config.reply.samplers += *letter;
    }
  }
}

void set_sampler_letters(Config& config, Text text) {
  std::string words;
  for (const char letter : text) {
    const std::optional<std::string_view> word = sampler_word(letter);
    if (!word) fail("expected letters from edskypmxt, not '{}'", printable(text));
    words += fmt::format("{}{}", words.empty() ? "" : ";", *word);
  }
  assign(config, "sampling.samplers", fmt::format(R"(["{}"])", words));
}

void set_default_stops(Config& config, Text text) {
  config.reply.stops = parse_escaped_items(text);
  for (const std::string& stop : config.reply.stops) parse_name(stop);
}

std::string read_constraint_file(Text path) {
  return std::string(without_byte_order_mark(read_text_file(parse_name(path))));
}

void set_default_grammar(Config& config, Text text) {
  config.reply.grammar = parse_name(text);
  config.reply.schema.reset();
}

void set_default_schema(Config& config, Text text) {
  config.reply.schema = parse_json_object(text);
  config.reply.grammar.clear();
}

using namespace sections;

constexpr Setting kSamplingSettings[] = {
    {kSampling, "sampling.temperature", "--temp,--temperature", "X",
     "0 takes the likeliest token (default: the model's, or 0.8)", set_temperature},
    {kSampling, "sampling.top_k", "--top-k", "N", "0 keeps all (default: the model's, or 40)",
     [](Config& c, Text v) { c.sampling.top_k = std::max(parse_int(v, -1, kMaxTokens), 0); }},
    {kSampling, "sampling.top_p", "--top-p", "X", "1 keeps all (default: the model's, or 0.95)",
     [](Config& c, Text v) { c.sampling.top_p = parse_float(v, kProbabilityRange); }},
    {kSampling, "sampling.min_p", "--min-p", "X", "0 keeps all (default: the model's, or 0.05)",
     [](Config& c, Text v) { c.sampling.min_p = parse_float(v, kProbabilityRange); }},
    {kSampling, "sampling.repeat_penalty", "--repeat-penalty", "X",
     "1 is none (default: the model's, or 1)",
     [](Config& c, Text v) { c.sampling.repeat_penalty = parse_float(v, kRepeatPenaltyRange); }},
    {kSampling, "sampling.presence_penalty", "--presence-penalty", "X", "From -2 to 2 (default: 0)",
     [](Config& c, Text v) {
       c.sampling.presence_penalty = parse_float(v, kAdditivePenaltyRange);
     }},
    {kSampling, "sampling.frequency_penalty", "--frequency-penalty", "X",
     "From -2 to 2 (default: 0)",
     [](Config& c, Text v) {
       c.sampling.frequency_penalty = parse_float(v, kAdditivePenaltyRange);
     }},
    {kSampling, "sampling.repeat_last_n", "--repeat-last-n", "N",
     "Tokens that the repeat penalty looks back on; -1 is all (default: the model's, or 64)",
     [](Config& c, Text v) { c.sampling.repeat_last_n = parse_int(v, -1, kMaxTokens); }},
    {kSampling, "sampling.logit_bias", "-l,--logit-bias", "ID+X",
     "Raises a token's logit, or with - lowers it; may be repeated", set_logit_bias,
     ValueKind::kList},
    {kSampling, "sampling.top_n_sigma", "--top-n-sigma,--top-nsigma", "X",
     "Keeps logits within X standard deviations of the largest (default and -1: all)",
     [](Config& c, Text v) { c.sampling.rare.top_n_sigma = parse_float(v, kSigmaRange); }},
    {kSampling, "sampling.typical_p", "--typical-p,--typical", "X",
     "Locally typical sampling (default and 1: off)",
     [](Config& c, Text v) { c.sampling.rare.typical_p = parse_float(v, kProbabilityRange); }},
    {kSampling, "sampling.xtc_probability", "--xtc-probability", "X",
     "The chance that XTC drops the likeliest tokens (default: the model's, or 0)",
     [](Config& c, Text v) { c.sampling.xtc_probability = parse_float(v, kProbabilityRange); }},
    {kSampling, "sampling.xtc_threshold", "--xtc-threshold", "X",
     "The probability from which XTC may drop a token (default: the model's, or 0.1)",
     [](Config& c, Text v) { c.sampling.xtc_threshold = parse_float(v, kProbabilityRange); }},
    {kSampling, "sampling.dynatemp_range", "--dynatemp-range", "X",
     "How far the temperature may move with the entropy (default: 0)",
     [](Config& c, Text v) { c.sampling.rare.dynatemp_range = parse_float(v, kTemperatureRange); }},
    {kSampling, "sampling.dynatemp_exponent", "--dynatemp-exp", "X",
     "The power to which the entropy is raised for that (default: 1)",
     [](Config& c, Text v) {
       c.sampling.rare.dynatemp_exponent = parse_float(v, kDynatempExponentRange);
     }},
    {kSampling, "sampling.dry_multiplier", "--dry-multiplier", "X",
     "DRY's penalty for extending a repetition (default: 0)",
     [](Config& c, Text v) { c.sampling.dry.multiplier = parse_float(v, kDryMultiplierRange); }},
    {kSampling, "sampling.dry_base", "--dry-base", "X",
     "How that grows with each repeated token (default: 1.75)",
     [](Config& c, Text v) { c.sampling.dry.base = parse_float(v, kDryBaseRange); }},
    {kSampling, "sampling.dry_allowed_length", "--dry-allowed-length", "N",
     "DRY leaves a shorter repetition alone (default: 2)",
     [](Config& c, Text v) {
       c.sampling.dry.allowed_length = parse_int(v, 0, kMaxDryAllowedLength);
     }},
    {kSampling, "sampling.dry_penalty_last_n", "--dry-penalty-last-n", "N",
     "Tokens that DRY looks back on (default and -1: all)",
     [](Config& c, Text v) { c.sampling.dry.last_n = parse_int(v, -1, kMaxTokens); }},
    {kSampling, "sampling.dry_sequence_breakers", "--dry-sequence-breaker", "TEXT",
     "A text that ends a repetition, or none; may be repeated (default: \\n : \" *)",
     set_dry_breakers, ValueKind::kList},

    {kReply, "sampling.seed", "-s,--seed", "N",
     "The seed of a request that has none (default and -1: random)", set_seed},
    {kReply, "sampling.samplers", "--samplers", "LIST",
     "The samplers that run, between semicolons, in their usual order (default: all)", set_samplers,
     ValueKind::kList},
    {kReply, "", "--sampler-seq,--sampling-seq", "LETTERS", "The same, from edskypmxt",
     set_sampler_letters},
    {kReply, "sampling.stop", "-r,--reverse-prompt", "TEXT",
     "A stop string for a request that has none; may be repeated", set_default_stops,
     ValueKind::kList},
    {kReply, "sampling.ignore_eos", "--ignore-eos", "", "Replies go on past an end token",
     [](Config& c, Text v) { c.reply.ignore_end_tokens = parse_boolean(v); }},
    {kReply, "sampling.grammar", "--grammar", "GBNF",
     "A grammar for a request that has no constraint of its own", set_default_grammar},
    {kReply, "sampling.grammar_file", "--grammar-file", "FILE", "The same, from a file",
     [](Config& c, Text v) { set_default_grammar(c, read_constraint_file(v)); }, ValueKind::kPath},
    {kReply, "sampling.json_schema", "-j,--json-schema", "JSON", "A JSON Schema for such a request",
     set_default_schema, ValueKind::kStructured},
    {kReply, "sampling.json_schema_file", "-jf,--json-schema-file", "FILE", "The same, from a file",
     [](Config& c, Text v) { set_default_schema(c, read_constraint_file(v)); }, ValueKind::kPath},
    {kReply, "cache.prompts", "--cache-prompt", "", "Look prompts up in the cache (the default)",
     [](Config& c, Text v) { c.reply.reuse_cache = parse_boolean(v); }},
    {kReply, "", "--no-cache-prompt", "", "Do so only for a request that asks for it",
     [](Config& c, Text v) { switch_off(c, "cache.prompts", v); }},
};

}  // namespace

std::span<const Setting> sampling_settings() { return kSamplingSettings; }

}  // namespace ternd
