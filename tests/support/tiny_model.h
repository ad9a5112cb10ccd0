#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/weight_format.h"

namespace ternd::test {

// A model of random weights that is the same file, bit for bit, on every machine. Its next-token
// distribution is peaked, and depends on the whole context. tiny_vocabulary.h describes its tokens.
struct TinyModel {
  std::string architecture = "llama";  // or "qwen2" or "qwen3"
  // Of every matrix; unset takes all the types in turn. A matrix whose rows are not whole blocks
  // of its type is Q5_0.
  std::optional<WeightType> type = WeightType::kQ8_0;
  uint64_t seed = 1;

  int layers = 2;
  int width = 256;
  int feed_forward = 512;
  int heads = 4;
  int kv_heads = 2;
  int head_size = 0;  // 0: 128 for qwen3, otherwise width / heads
  int vocabulary = 512;
  int context = 4096;
  bool tied_head = false;

  int rope_dimensions = 0;        // 0: the whole head
  bool has_rope_factors = false;  // a divisor for each frequency, as in Llama 3
  std::string rope_scaling;       // "linear" or "yarn", to four times the trained context
  float rope_attention_factor = 1;
};

// `type` is a weight type's name in either case, or "mixed". Throws an Error for an unknown name.
TinyModel tiny_model(std::string_view architecture, std::string_view type,
                     std::string_view variant = "plain");

// Each departs from "plain" in one respect. Tensors whose shape it keeps are unchanged.
std::vector<std::string_view> tiny_model_variants();

void write_tiny_model(const TinyModel& model, const std::filesystem::path& path);

}  // namespace ternd::test
