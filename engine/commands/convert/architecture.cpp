#include "engine/commands/convert/architecture.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/architectures/families.h"
#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/commands/convert/purpose.h"
#include "kernels/kv_layout.h"

namespace ternd::convert {
namespace {

constexpr int64_t kMaxVocabulary = 1 << 22;
constexpr int64_t kMaxContext = ModelKeys::kMaxContext;
constexpr double kMaxFactor = 1e6;

// Sets keys under an architecture's prefix, with the types that GGUF gives them.
class ArchitectureKeys {
 public:
  ArchitectureKeys(std::string_view name, gguf::Metadata& metadata)
      : name_(name), metadata_(metadata) {}

  void count(std::string_view key, int64_t value) { set(key, static_cast<uint32_t>(value)); }
  void real(std::string_view key, double value) { set(key, static_cast<float>(value)); }
  void text(std::string_view key, std::string_view value) { set(key, std::string(value)); }
  void set(std::string_view key, gguf::Value value) {
    metadata_.set(fmt::format("{}.{}", name_, key), std::move(value));
  }

 private:
  std::string_view name_;
  gguf::Metadata& metadata_;
};

const Family& find_convertible_family(const Json& model_type) {
  std::vector<std::string_view> names;
  for (const Family* family : kFamilies) {
    if (!family->can_be_converted) continue;
    if (family->name == model_type.string()) return *family;
    names.push_back(family->name);
  }
  model_type.refuse(
      fmt::format("is {}; only {}, idefics3, smolvlm, bert, roberta and xlm-roberta can be "
                  "converted",
                  quote(model_type.string()), fmt::join(names, ", ")));
}

void refuse_if_true(const Json& setting) {
  if (setting.boolean_or(false)) setting.refuse("is true, which is not supported");
}

void refuse_unless(const Json& setting, std::string_view supported) {
  if (setting.string_or(supported) == supported) return;
  setting.refuse(fmt::format("is {}; only {} is supported", quote(setting.string()), supported));
}

void refuse_unsupported_settings(const Json& config, bool is_encoder) {
  if (const Json quantization = config["quantization_config"]; quantization.exists()) {
    quantization.refuse("is set; convert the model's unquantized edition");
  }
  refuse_unless(config["hidden_act"], is_encoder ? "gelu" : "silu");
  if (is_encoder) {
    refuse_unless(config["position_embedding_type"], "absolute");
    return refuse_if_true(config["is_decoder"]);
  }
  if (!config["is_causal"].boolean_or(true)) config["is_causal"].refuse("must be true");
  refuse_if_true(config["mlp_bias"]);
  refuse_if_true(config["use_sliding_window"]);
}

// Returns the head size.
int64_t convert_heads(const Json& config, const Family& family, int64_t width,
                      ArchitectureKeys& keys) {
  const int64_t heads = config["num_attention_heads"].integer(1, ModelKeys::kMaxHeads);
  const Json kv_field = config["num_key_value_heads"];
  const int64_t kv_heads = kv_field.exists() ? kv_field.integer(1, heads) : heads;
  if (heads % kv_heads != 0) kv_field.refuse("must divide num_attention_heads");

  const Json size_field = config["head_dim"];
  int64_t size = family.default_head_size > 0 ? family.default_head_size : width / heads;
  if (size_field.exists()) size = size_field.integer(2, ModelKeys::kMaxHeads);
  if (size == 0 || size % kHeadSizeMultiple != 0 || size > kMaxOrdinaryHeadSize) {
    size_field.refuse(fmt::format("comes to {}, but ternd runs only multiples of {} up to {}", size,
                                  kHeadSizeMultiple, kMaxOrdinaryHeadSize));
  }
  keys.count("attention.head_count", heads);
  keys.count("attention.head_count_kv", kv_heads);
  keys.count("attention.key_length", size);
  keys.count("attention.value_length", size);
  return size;
}

// Llama 3 slows its low frequencies by `factor`, keeps the high ones, and blends those between.
std::vector<float> llama3_divisors(const Json& rope, double base, int64_t head_size) {
  const double factor = rope["factor"].real(1, kMaxFactor);
  const double low = rope["low_freq_factor"].real(0, kMaxFactor);
  const double high = rope["high_freq_factor"].real(low, kMaxFactor);
  const double context = rope["original_max_position_embeddings"].real(1, kMaxContext);
  std::vector<float> divisors;
  for (int64_t i = 0; i < head_size; i += 2) {
    const double frequency = std::pow(base, -static_cast<double>(i) / head_size);
    const double turns = context * frequency / (2 * std::numbers::pi);
    const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    divisors.push_back(static_cast<float>(1 / ((1 - kept) / factor + kept)));
  }
  return divisors;
}

void convert_yarn(const Json& rope, int64_t context, ArchitectureKeys& keys) {
  if (rope["mscale"].exists()) rope["mscale"].refuse("is not supported");
  if (!rope["truncate"].boolean_or(true)) rope["truncate"].refuse("must be true");
  const double factor = rope["factor"].real(1, kMaxFactor);
  const Json given = rope["original_max_position_embeddings"];
  const int64_t original = given.exists() ? given.integer(1, kMaxContext) : context;
  keys.text("rope.scaling.type", "yarn");
  keys.real("rope.scaling.factor", factor);
  keys.count("rope.scaling.original_context_length", original);
  // Qwen tells its users to add YaRN to config.json, and to leave the context there as it is.
  keys.count("context_length",
             std::clamp<int64_t>(std::llround(original * factor), context, kMaxContext));
  for (const char* beta : {"beta_fast", "beta_slow"}) {
    if (!rope[beta].exists()) continue;
    keys.real(fmt::format("rope.scaling.yarn_{}", beta), rope[beta].real(1e-6, kMaxFactor));
  }
  // In config.json this replaces YaRN's own factor; in GGUF it multiplies that.
  if (const Json attention = rope["attention_factor"]; attention.exists()) {
    keys.real("rope.scaling.attn_factor",
              attention.real(1e-6, kMaxFactor) / (1 + 0.1 * std::log(factor)));
  }
}

// Returns Llama 3's divisors, if the model has them.
std::vector<float> convert_positions(const Json& config, const Family& family, int64_t head_size,
                                     ArchitectureKeys& keys) {
  // Transformers 5 gathers in `rope_parameters` what earlier versions spread over three keys.
  const Json rope = config["rope_scaling"].or_else(config["rope_parameters"]);
  const auto setting = [&](std::string_view key) {
    return rope[key].or_else(config[key]).or_else(config["rope_parameters"][key]);
  };
  if (const Json part = setting("partial_rotary_factor"); part.exists() && part.real(0, 1) != 1) {
    part.refuse("is below 1, which is not supported");
  }
  const Json theta = setting("rope_theta");
  const double base = theta.exists() ? theta.real(2, 1e30) : 10000;
  const int64_t context = config["max_position_embeddings"].integer(1, kMaxContext);
  keys.count("context_length", context);
  keys.count("rope.dimension_count", head_size);
  keys.real("rope.freq_base", base);

  const Json type = rope["rope_type"].or_else(rope["type"]);
  const std::string_view scaling = type.string_or("default");
  if (scaling == "linear") {
    keys.text("rope.scaling.type", scaling);
    keys.real("rope.scaling.factor", rope["factor"].real(1, kMaxFactor));
  } else if (scaling == "yarn") {
    convert_yarn(rope, context, keys);
  } else if (scaling == "llama3" && family.has_llama3_rope) {
    return llama3_divisors(rope, base, head_size);
  } else if (scaling != "default") {
    type.refuse(fmt::format("is {}; only linear, yarn and, for llama, llama3 are supported",
                            quote(scaling)));
  }
  return {};
}

// A causal ranker with no head of its own answers in words.
void convert_labels(const Json& config, ArchitectureKeys& keys) {
  std::vector<std::string> labels{"yes", "no"};
  if (describes_classifier(config)) {
    labels = {"LABEL_0", "LABEL_1"};  // transformers' default
    if (config["id2label"].exists()) labels.clear();
    for (const auto& [id, label] : config["id2label"].members())
      labels.emplace_back(label.string());
  }
  keys.set("classifier.output_labels", std::move(labels));
}

SourceModel convert_encoder(const Json& config, int vocabulary, ArchitectureKeys& keys,
                            gguf::Metadata& metadata) {
  SourceModel model;
  // RoBERTa and XLM-R count positions from just after the padding token's id.
  const bool is_roberta = config["model_type"].string() != "bert";
  if (const Json padding = config["pad_token_id"]; is_roberta) {
    model.first_position = 1 + (padding.exists() ? padding.integer(0, vocabulary) : 1);
  }
  keys.count("context_length",
             config["max_position_embeddings"].integer(model.first_position + 1, kMaxVocabulary) -
                 model.first_position);
  const Json epsilon = config["layer_norm_eps"];
  keys.real("attention.layer_norm_epsilon", epsilon.exists() ? epsilon.real(0, 1) : 1e-12);
  keys.set("attention.causal", false);
  const Json types = config["type_vocab_size"];
  metadata.set("tokenizer.ggml.token_type_count",
               static_cast<uint32_t>(types.exists() ? types.integer(1, kMaxVocabulary) : 2));
  model.spec = describe_model(metadata, vocabulary);
  if (!is_roberta) return model;
  for (TensorSpec& tensor : model.spec.tensors) {
    const std::string part = tensor.is_bias ? "bias" : "weight";
    if (tensor.role == TensorRole::kPooler) tensor.hf_name = "classifier.dense." + part;
    if (tensor.role == TensorRole::kScores) tensor.hf_name = "classifier.out_proj." + part;
  }
  return model;
}

}  // namespace

SourceModel convert_config(const Json& config, Pooling pooling, gguf::Metadata& metadata) {
  const bool is_encoder = describes_encoder(config);
  const Family& family = is_encoder ? kBert : find_convertible_family(config["model_type"]);
  refuse_unsupported_settings(config, is_encoder);
  metadata.set("general.architecture", std::string(family.name));
  ArchitectureKeys keys(family.name, metadata);
  keys.count("block_count", config["num_hidden_layers"].integer(1, ModelKeys::kMaxLayers));
  const int64_t width = config["hidden_size"].integer(1, ModelKeys::kMaxWidth);
  keys.count("embedding_length", width);
  keys.count("feed_forward_length", config["intermediate_size"].integer(1, ModelKeys::kMaxWidth));
  const int64_t vocabulary = config["vocab_size"].integer(1, kMaxVocabulary);
  keys.count("vocab_size", vocabulary);
  const int64_t head_size = convert_heads(config, family, width, keys);
  if (pooling != Pooling::kNone) keys.count("pooling_type", static_cast<int64_t>(pooling));
  if (pooling == Pooling::kRank) convert_labels(config, keys);
  if (is_encoder) return convert_encoder(config, static_cast<int>(vocabulary), keys, metadata);

  const Json epsilon = config["rms_norm_eps"];
  keys.real("attention.layer_norm_rms_epsilon", epsilon.exists() ? epsilon.real(0, 1) : 1e-6);

  SourceModel model{.rope_divisors = convert_positions(config, family, head_size, keys)};
  model.spec = describe_model(metadata, static_cast<int>(vocabulary));
  if (!model.spec.layers.front().attention()->has_biases) refuse_if_true(config["attention_bias"]);
  const bool is_tied = config["tie_word_embeddings"].boolean_or(false);
  if (model.spec.scores == 2) {
    const TensorRole head = is_tied ? TensorRole::kEmbedding : TensorRole::kOutput;
    std::ranges::find(model.spec.tensors, TensorRole::kScores, &TensorSpec::role)->hf_name =
        role_info(head).hf_name;
  }
  if (is_tied) {
    std::erase_if(model.spec.tensors,
                  [](const TensorSpec& t) { return t.role == TensorRole::kOutput; });
  }
  return model;
}

void finish_causal_ranker(SourceModel& model, gguf::Metadata& metadata) {
  // The prompt of Qwen3-Reranker's model card, with its default instruction.
  metadata.set(
      "tokenizer.chat_template.rerank",
      std::string("<|im_start|>system\nJudge whether the Document meets the requirements based on "
                  "the Query and the Instruct provided. Note that the answer can only be \"yes\" "
                  "or \"no\".<|im_end|>\n<|im_start|>user\n<Instruct>: Given a web search query, "
                  "retrieve relevant passages that answer the query\n<Query>: {query}\n<Document>: "
                  "{document}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"));
  if (model.spec.scores != 2) return;
  const std::vector<std::string>& tokens = *metadata.strings("tokenizer.ggml.tokens");
  for (const char* answer : {"yes", "no"}) {
    const auto found = std::ranges::find(tokens, answer);
    if (found == tokens.end()) fail("the ranker's vocabulary has no token '{}'", answer);
    model.answer_tokens.push_back(found - tokens.begin());
  }
}

}  // namespace ternd::convert
