#include "engine/commands/convert/tokenizer_scheme.h"

#include <boost/beast/core/detail/base64.hpp>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/tokenizer/spelling.h"
#include "engine/tokenizer/split_rules.h"
#include "engine/tokenizer/text_encoder.h"

namespace ternd::convert {
namespace {

using tokenizer::Family;
using tokenizer::kSpaceMark;

constexpr const char* kSpacePrefixKey = "tokenizer.ggml.add_space_prefix";

TokenizerScheme named_scheme(Family family, std::string_view model,
                             std::string_view pre_tokenizer = "default") {
  TokenizerScheme scheme{.family = family};
  scheme.keys.set("tokenizer.ggml.model", std::string(model));
  scheme.keys.set("tokenizer.ggml.pre", std::string(pre_tokenizer));
  return scheme;
}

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
      TokenizerScheme scheme = named_scheme(Family::kByteLevel, "gpt2", rule.names[0]);
      const bool composes = !normalizers.empty();
      if (composes != rule.composes) {
        scheme.keys.set(std::string(tokenizer::kComposesKey), composes);
      }
      return scheme;
    }
  }
  file["pre_tokenizer"].refuse(fmt::format("splits text in a way that is not supported: {}",
                                           quote(patterns.empty() ? "" : patterns[0])));
}

bool prepends_space(const Json& metaspace) {
  return metaspace["add_prefix_space"].boolean_or(true) &&
         metaspace["prepend_scheme"].string_or("always") != "never";
}

// Older files mark spaces in the normaliser, newer ones in a Metaspace step.
TokenizerScheme recognise_sentence_piece(const Json& file) {
  bool adds_space_prefix = false;
  bool marks_spaces = false;
  for (const Json& step : steps_of(file["normalizer"], "normalizers")) {
    const std::string_view type = step["type"].string();
    if (type == "Prepend" && step["prepend"].string() == kSpaceMark) {
      adds_space_prefix = true;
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
    adds_space_prefix |= prepends_space(step);
  }
  if (!marks_spaces) file["normalizer"].refuse("does not mark spaces as SentencePiece does");
  TokenizerScheme scheme = named_scheme(Family::kSentencePiece, "llama");
  scheme.keys.set(kSpacePrefixKey, adds_space_prefix);
  return scheme;
}

Json only_step(const Json& stage, std::string_view list_key, std::string_view type) {
  const std::vector<Json> steps = steps_of(stage, list_key);
  if (steps.size() != 1) stage.refuse(fmt::format("must be one {} step", type));
  if (steps[0]["type"].string() != type) refuse_step(steps[0]);
  return steps[0];
}

TokenizerScheme recognise_word_piece(const Json& file) {
  if (const Json prefix = file["model"]["continuing_subword_prefix"];
      prefix.string_or("##") != "##") {
    prefix.refuse("must be ##");
  }
  constexpr int64_t kLongest = tokenizer::kMaxWordPieceCharacters;
  if (const Json longest = file["model"]["max_input_chars_per_word"];
      longest.exists() && longest.integer(0, INT64_MAX) != kLongest) {
    longest.refuse(fmt::format("must be {}", kLongest));
  }
  only_step(file["pre_tokenizer"], "pretokenizers", "BertPreTokenizer");
  const Json step = only_step(file["normalizer"], "normalizers", "BertNormalizer");
  if (!step["clean_text"].boolean_or(true)) refuse_step(step);

  TokenizerScheme scheme = named_scheme(Family::kWordPiece, "bert");
  const bool lowers_case = step["lowercase"].boolean_or(true);
  scheme.keys.set(std::string(tokenizer::kLowerCaseKey), lowers_case);
  scheme.keys.set(std::string(tokenizer::kStripAccentsKey),
                  step["strip_accents"].boolean_or(lowers_case));
  scheme.keys.set(std::string(tokenizer::kPartIdeographsKey),
                  step["handle_chinese_chars"].boolean_or(true));
  return scheme;
}

std::vector<uint8_t> read_base64(const Json& field) {
  std::string_view text = field.string();
  while (text.ends_with('=')) text.remove_suffix(1);
  std::vector<uint8_t> bytes(text.size());
  const auto [written, read] =
      boost::beast::detail::base64::decode(bytes.data(), text.data(), text.size());
  if (read != text.size()) field.refuse("is not Base64");
  bytes.resize(written);
  return bytes;
}

// Files drop extra spaces in one of two ways: they split at white space, or they replace each run
// of spaces with one, which leaves a space at the end.
TokenizerScheme recognise_unigram(const Json& file) {
  if (const Json fallback = file["model"]["byte_fallback"]; fallback.boolean_or(false)) {
    fallback.refuse("is not supported in a Unigram model");
  }
  TokenizerScheme scheme = named_scheme(Family::kUnigram, "t5");
  bool joins_spaces = false;
  bool trims_end = false;
  for (const Json& step : steps_of(file["normalizer"], "normalizers")) {
    const std::string_view type = step["type"].string();
    if (type == "Precompiled") {
      scheme.keys.set(std::string(tokenizer::kCharacterMapKey),
                      read_base64(step["precompiled_charsmap"]));
    } else if (type == "Replace" && step["pattern"]["Regex"].string_or("") == " {2,}" &&
               tokenizer::restore_spaces(step["content"].string()) == " ") {
      joins_spaces = true;
    } else if (type == "Strip" && !step["strip_left"].boolean_or(false)) {
      trims_end = step["strip_right"].boolean_or(false);
    } else {
      refuse_step(step);
    }
  }
  const std::vector<Json> steps = steps_of(file["pre_tokenizer"], "pretokenizers");
  const bool splits_first = steps.size() == 2 && steps[0]["type"].string() == "WhitespaceSplit";
  const Json last =
      only_step(splits_first ? steps[1] : file["pre_tokenizer"], "pretokenizers", "Metaspace");
  if (last["replacement"].string() != kSpaceMark || !last["split"].boolean_or(true) ||
      (splits_first && !prepends_space(last))) {
    refuse_step(last);
  }
  scheme.keys.set(kSpacePrefixKey, prepends_space(last));
  scheme.keys.set(std::string(tokenizer::kJoinSpacesKey), joins_spaces || splits_first);
  scheme.keys.set(std::string(tokenizer::kTrimEndKey), trims_end || splits_first);
  return scheme;
}

// Older files do not name it.
std::string_view model_type(const Json& model) {
  if (model["type"].exists()) return model["type"].string();
  if (model["vocab"].is_array()) return "Unigram";
  return model["max_input_chars_per_word"].exists() ? "WordPiece" : "BPE";
}

}  // namespace

TokenizerScheme recognise_scheme(const Json& tokenizer) {
  const Json model = tokenizer["model"];
  const std::string_view type = model_type(model);
  if (type == "WordPiece") return recognise_word_piece(tokenizer);
  if (type == "Unigram") return recognise_unigram(tokenizer);
  if (type != "BPE") {
    model["type"].refuse(
        fmt::format("is {}; only BPE, WordPiece and Unigram are supported", quote(type)));
  }
  check_is_plain_bpe(model);
  return model["byte_fallback"].boolean_or(false) ? recognise_sentence_piece(tokenizer)
                                                  : recognise_byte_level(tokenizer);
}

}  // namespace ternd::convert
