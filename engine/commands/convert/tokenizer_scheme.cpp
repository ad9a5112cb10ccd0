#include "engine/commands/convert/tokenizer_scheme.h"

#include <vector>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/tokenizer/spelling.h"
#include "engine/tokenizer/split_rules.h"

namespace ternd::convert {
namespace {

using tokenizer::kSpaceMark;

// A stage is nothing, one step, or a sequence of them under `list_key`.
std::vector<Json> steps_of(const Json& stage, std::string_view list_key) {
  if (!stage.exists()) return {};
  if (stage["type"].string() == "Sequence") return stage[list_key].elements();
  return {stage};
}

[[noreturn]] void refuse_step(const Json& step) {
  step.refuse(fmt::format("is a {} step, which is not supported in this form",
                          quote(step["type"].string())));
}

void check_is_plain_bpe(const Json& model) {
  if (const Json type = model["type"]; type.string_or("BPE") != "BPE") {
    type.refuse(fmt::format("is {}; only BPE is supported", quote(type.string())));
  }
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[key].string_or("").empty()) model[key].refuse("is not supported");
  }
}

std::vector<std::string_view> split_patterns(const Json& pre_tokenizer) {
  std::vector<std::string_view> patterns;
  bool maps_bytes = false;
  for (const Json& step : steps_of(pre_tokenizer, "pretokenizers")) {
    const std::string_view type = step["type"].string();
    if (maps_bytes) refuse_step(step);  // it would see the bytes' spellings, not the text
    if (type == "ByteLevel" && !step["add_prefix_space"].boolean_or(false)) {
      maps_bytes = true;
      if (step["use_regex"].boolean_or(true)) patterns.push_back(tokenizer::kGpt2Pattern);
    } else if (type == "Digits" && step["individual_digits"].boolean_or(false)) {
      patterns.push_back(tokenizer::kDigitPattern);
    } else if (type == "Split" && step["pattern"]["Regex"].exists() &&
               step["behavior"].string() == "Isolated") {
      patterns.push_back(step["pattern"]["Regex"].string());
    } else {
      refuse_step(step);
    }
  }
  if (!maps_bytes) pre_tokenizer.refuse("has no ByteLevel step, and the model no byte fallback");
  return patterns;
}

TokenizerScheme recognise_byte_level(const Json& file) {
  const std::vector<Json> normalizers = steps_of(file["normalizer"], "normalizers");
  for (const Json& step : normalizers) {
    if (step["type"].string() != "NFC") refuse_step(step);
  }
  const std::vector<std::string_view> patterns = split_patterns(file["pre_tokenizer"]);
  const bool ignore_merges = file["model"]["ignore_merges"].boolean_or(false);
  for (const tokenizer::SplitRule& rule : tokenizer::split_rules()) {
    if (rule.patterns == patterns && rule.ignore_merges == ignore_merges) {
      return {.composes = !normalizers.empty(), .pre_tokenizer = rule.names[0]};
    }
  }
  file["pre_tokenizer"].refuse(fmt::format("splits text in a way that is not supported: {}",
                                           quote(patterns.empty() ? "" : patterns[0])));
}

// Older files mark spaces in the normaliser, newer ones in a Metaspace step.
TokenizerScheme recognise_sentence_piece(const Json& file) {
  TokenizerScheme scheme{.sentence_piece = true};
  bool marks_spaces = false;
  for (const Json& step : steps_of(file["normalizer"], "normalizers")) {
    const std::string_view type = step["type"].string();
    if (type == "Prepend" && step["prepend"].string() == kSpaceMark) {
      scheme.adds_space_prefix = true;
    } else if (type == "Replace" && step["pattern"]["String"].string_or("") == " " &&
               step["content"].string() == kSpaceMark) {
      marks_spaces = true;
    } else {
      refuse_step(step);
    }
  }
  for (const Json& step : steps_of(file["pre_tokenizer"], "pretokenizers")) {
    if (step["type"].string() != "Metaspace" || step["replacement"].string() != kSpaceMark ||
        step["split"].boolean_or(true)) {
      refuse_step(step);
    }
    marks_spaces = true;
    scheme.adds_space_prefix |= step["prepend_scheme"].string_or("always") != "never";
  }
  if (!marks_spaces) file["normalizer"].refuse("does not mark spaces as SentencePiece does");
  return scheme;
}

}  // namespace

TokenizerScheme recognise_scheme(const Json& tokenizer) {
  check_is_plain_bpe(tokenizer["model"]);
  return tokenizer["model"]["byte_fallback"].boolean_or(false) ? recognise_sentence_piece(tokenizer)
                                                               : recognise_byte_level(tokenizer);
}

}  // namespace ternd::convert
