// DFlash, DFlash2 and DSpark drafters. They are not a Family, since none of them can run alone.

#include "engine/architectures/dflash.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "engine/architectures/families.h"
#include "engine/base/error.h"
#include "engine/gguf/format.h"
#include "kernels/sampling.h"

namespace ternd {
namespace {

constexpr std::string_view kOldDspark = "dspark";

// The names of some tensors, and those that they have in the architecture "dspark".
constexpr std::pair<std::string_view, std::string_view> kOldDsparkNames[] = {
    {"fc.", "fc."},
    {"enc.output_norm.", "hidden_norm."},
    {"markov_w1.", "markov_head_a."},
    {"markov_w2.", "markov_head_b."},
    {"conf_proj.", "confidence_head."},
    {"log_snr_fc", "log_snr_fc"}};

std::string dflash_tensor_name(const ModelSpec& model, std::string_view name) {
  for (const auto& [start, old_start] : kOldDsparkNames) {
    if (model.architecture != kOldDspark || !name.starts_with(start)) continue;
    return fmt::format("dspark.{}{}", old_start, name.substr(start.size()));
  }
  return std::string(name);
}

// The weights and the biases of the first layer of the network that embeds a noise level, and then
// those of the second.
std::vector<std::string> noise_tensor_names(const ModelSpec& model) {
  std::vector<std::string> names;
  for (const char* end : {"1.weight", "1.bias", "2.weight", "2.bias"}) {
    names.push_back(dflash_tensor_name(model, fmt::format("log_snr_fc{}", end)));
  }
  return names;
}

class DflashReader {
 public:
  DflashReader(const gguf::File& file, const ModelSpec& target)
      : file_(file),
        target_(target),
        architecture_(file.metadata().string("general.architecture").value_or("")) {}

  DflashSpec read() && {
    read_layers();
    read_windows();
    read_taps();
    read_head_tokens();
    list_common_tensors();
    if (has(gguf_name(kSelector))) {
      read_selector();
    } else if (has("markov_w1.weight")) {
      read_markov();
    }
    read_block();
    if (metadata_.boolean(keys_.name(own("log_snr_conditioning"))).value_or(false)) read_noise();
    check_tensors(model_, file_);
    return std::move(spec_);
  }

 private:
  using enum TensorRole;

  // A key that only drafters have. "dspark" repeats its name before most of them.
  std::string own(std::string_view key) const {
    const std::string repeated = fmt::format("{}.{}", kOldDspark, key);
    return metadata_.find(keys_.name(repeated)) != nullptr ? repeated : std::string(key);
  }

  bool has(std::string_view name) const {
    return file_.find_tensor(dflash_tensor_name(model_, name)) != nullptr;
  }

  void add(TensorRole role, std::vector<int64_t> shape, int layer = kNoLayer,
           std::string_view name = {}) {
    const std::string usual = name.empty() ? gguf_name(role, layer) : std::string(name);
    model_.tensors.push_back(
        {role, layer, false, std::move(shape), dflash_tensor_name(model_, usual)});
  }

  void read_layers() {
    model_.architecture = architecture_;
    model_.width = keys_.width();
    if (model_.width != target_.width) {
      fail("it is for a model of width {}, but this one's is {}", model_.width, target_.width);
    }
    model_.vocabulary = target_.vocabulary;
    model_.context = target_.context;
    model_.embedding_scale = target_.embedding_scale;
    model_.norm_epsilon = static_cast<float>(keys_.positive("attention.layer_norm_rms_epsilon"));
    kQwen3.describe(keys_, model_);
    model_.rotation = read_hadamard_contract(metadata_);
  }

  void read_windows() {
    spec_.is_causal = metadata_.boolean(keys_.name("attention.causal")).value_or(false);
    constexpr std::string_view kWindow = "attention.sliding_window";
    const int window = keys_.count_or_zero(kWindow, ModelKeys::kMaxContext);
    const bool has_pattern = metadata_.find(keys_.name(kWindow) + "_pattern") != nullptr;
    const std::vector<int> windows = window > 0 && has_pattern
                                         ? keys_.windows(std::nullopt)
                                         : std::vector(model_.layers.size(), window);
    for (size_t layer = 0; layer < windows.size(); ++layer) {
      std::get<AttentionSpec>(model_.layers[layer].mixer).window = windows[layer];
    }
  }

  void read_taps() {
    const std::string key = keys_.name(own("target_layers"));
    const std::optional<std::vector<int64_t>> layers = metadata_.integers(key);
    if (!layers) fail("the model lacks the key {}", key);
    if (layers->empty() || std::ssize(*layers) > DflashSpec::kMostTaps) {
      fail("{} has {} layers, outside 1 to {}", key, layers->size(), DflashSpec::kMostTaps);
    }
    const int shift = architecture_ == kOldDspark ? 1 : 0;  // it names the layer before
    for (const int64_t layer : *layers) {
      if (layer < 0 || layer > target_.layer_count() - shift) {
        fail("{} holds {}, but the model has {} layers", key, layer, target_.layer_count());
      }
      spec_.taps.push_back(static_cast<int>(layer) + shift);
    }
  }

  void read_head_tokens() {
    constexpr std::string_view kHeadTokens = DflashSpec::kHeadTokens;
    for (const gguf::TensorEntry& tensor : file_.unsupported_tensors()) {
      if (tensor.name != kHeadTokens || !file_.find_integers(kHeadTokens)) {
        gguf::refuse_tensor_type(tensor.name, tensor.type_id);
      }
    }
    for (const int64_t token : file_.find_integers(kHeadTokens).value_or(std::vector<int64_t>())) {
      if (token < 0 || token >= target_.vocabulary) {
        fail("the tensor {} holds {}, but the vocabulary has {} tokens", kHeadTokens, token,
             target_.vocabulary);
      }
      spec_.head_tokens.push_back(static_cast<Token>(token));
    }
  }

  // It borrows the target's embedding and output head unless it has its own.
  void list_common_tensors() {
    const int64_t width = model_.width;
    model_.tensors = list_tensors(model_, kQwen3, &file_);
    std::erase_if(model_.tensors, [](const TensorSpec& tensor) {
      return tensor.role == kEmbedding || tensor.role == kOutput;
    });
    if (has(gguf_name(kEmbedding))) add(kEmbedding, {width, model_.vocabulary});
    if (has(gguf_name(kOutput)) || !spec_.head_tokens.empty()) {
      add(kOutput, {width, spec_.head_rows()});
    }
    add(kContextProjection, {std::ssize(spec_.taps) * width, width});
    add(kContextNorm, {width});
  }

  void read_selector() {
    constexpr int kMostConvolutionTaps = 16;
    const int width = model_.width;
    spec_.readout = DflashSpec::Readout::kSelector;
    spec_.rank = keys_.count(own("selector_rank"), width);
    spec_.candidates =
        std::min(keys_.count(own("selector_top_k"), spec_.head_rows()), kMaxTopLogprobs);
    add(kSelector, {width, spec_.rank});
    add(kPredecessors, {spec_.rank, model_.vocabulary});
    add(kSuccessors, {spec_.rank, model_.vocabulary});

    spec_.convolution_taps = keys_.count(own("conv_kernel_size"), kMostConvolutionTaps);
    spec_.convolution_group = keys_.count(own("conv_group_size"), width);
    if (width % spec_.convolution_group != 0) {
      fail("{} is {}, which does not divide the width {}", keys_.name(own("conv_group_size")),
           spec_.convolution_group, width);
    }
    for (int layer = 0; layer < model_.layer_count(); ++layer) {
      for (const TensorRole role : {kMixerTaps, kFeedForwardTaps}) {
        add(role, {width, spec_.convolution_taps, 2}, layer);
      }
      for (const TensorRole role : {kMixerTapOffsets, kFeedForwardTapOffsets}) {
        add(role, {width, int64_t{2} * spec_.convolution_offsets()}, layer);
      }
    }
  }

  void read_markov() {
    const gguf::Tensor& table = *file_.find_tensor(dflash_tensor_name(model_, "markov_w1.weight"));
    spec_.readout = DflashSpec::Readout::kMarkov;
    spec_.rank = static_cast<int>(std::min<int64_t>(table.shape[0], model_.width));
    spec_.first_row_guesses =
        metadata_.boolean(keys_.name(own("sample_from_anchor"))).value_or(true);
    add(kPredecessors, {spec_.rank, model_.vocabulary}, kNoLayer, "markov_w1.weight");
    add(kSuccessors, {spec_.rank, spec_.head_rows()}, kNoLayer, "markov_w2.weight");
    spec_.has_confidence = has(gguf_name(kConfidence));
    if (!spec_.has_confidence) return;
    add(kConfidence, {model_.width + spec_.rank, 1});
    if (has("conf_proj.bias")) model_.tensors.push_back(bias_of(model_.tensors.back()));
  }

  // A block of one guess would be a drafter of single tokens, which this cannot be.
  void read_block() {
    const int idle_rows = spec_.first_row_guesses ? 0 : 1;
    spec_.block_rows = keys_.count(own("block_size"), kMaxDraftTokens + idle_rows);
    if (spec_.block_tokens() < 2) {
      fail("{} is {}, too few rows to guess two tokens", keys_.name(own("block_size")),
           spec_.block_rows);
    }
    std::string key = keys_.name(own("mask_token_id"));
    if (metadata_.find(key) == nullptr) key = "tokenizer.ggml.mask_token_id";
    const std::optional<int64_t> mask = metadata_.integer(key);
    if (!mask) fail("the model lacks the key {}", key);
    if (*mask < 0 || *mask >= model_.vocabulary) {
      fail("{} is {}, but the vocabulary has {} tokens", key, *mask, model_.vocabulary);
    }
    spec_.mask = static_cast<Token>(*mask);
  }

  void read_noise() {
    spec_.has_noise_levels = true;
    model_.host_tensors = noise_tensor_names(model_);
    const gguf::Tensor* first = file_.find_tensor(model_.host_tensors[0]);
    const int64_t hidden = first != nullptr ? first->shape.back() : 0;
    const std::vector<int64_t> shapes[] = {
        {kNoiseFeatures, hidden}, {hidden}, {hidden, model_.width}, {model_.width}};
    for (size_t i = 0; i < std::size(shapes); ++i) {
      const gguf::Tensor* tensor = file_.find_tensor(model_.host_tensors[i]);
      if (tensor == nullptr) fail("the model lacks the tensor {}", model_.host_tensors[i]);
      if (tensor->shape == shapes[i]) continue;
      fail("the tensor {} has the shape [{}], but the model's keys call for [{}]", tensor->name,
           fmt::join(tensor->shape, ", "), fmt::join(shapes[i], ", "));
    }
  }

  const gguf::File& file_;
  const ModelSpec& target_;
  const std::string architecture_;
  const gguf::Metadata& metadata_ = file_.metadata();
  const ModelKeys keys_{metadata_, architecture_};
  DflashSpec spec_;
  ModelSpec& model_ = spec_.model;
};

}  // namespace

bool is_dflash(const gguf::Metadata& metadata) {
  const std::optional<std::string> name = metadata.string("general.architecture");
  return name == "dflash" || name == kOldDspark;
}

DflashSpec read_dflash_spec(const gguf::File& file, const ModelSpec& target) {
  return DflashReader(file, target).read();
}

}  // namespace ternd
