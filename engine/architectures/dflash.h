#pragma once

#include <string_view>
#include <vector>

#include "engine/architectures/model_spec.h"
#include "kernels/types.h"

namespace ternd {

// A DFlash drafter: a few Qwen3 layers of its target's width, which fill in a block of masked rows
// at once. Their context is not the text, but the target's residual stream at some of its layers.
struct DflashSpec {
  static constexpr int kMostTaps = 16;
  static constexpr std::string_view kHeadTokens = "d2t";  // the tensor of `head_tokens`

  // How a row's guess follows from its logits.
  enum class Readout {
    kAlone,
    kSelector,  // DFlash2 picks among the likeliest few, by how well each follows the guess before
    kMarkov,    // DSpark adds to all the logits a term that depends on the guess before
  };

  ModelSpec model;         // its vocabulary is the target's
  bool is_causal = false;  // otherwise the rows of a block all see one another
  // The target's layers whose input it reads. The one past the last stands for the last's output.
  std::vector<int> taps;

  int block_rows = 0;  // the first has the last known token, and the others have the mask
  Token mask = 0;
  bool first_row_guesses = false;  // each row then guesses the token after its own position
  // One vector is added to the embedding of the first row, and another to those of the others.
  bool has_noise_levels = false;

  int convolution_taps = 0;  // 0 if its sublayers have no convolutions
  int convolution_group = 0;

  Readout readout = Readout::kAlone;
  int rank = 0;        // of the tables of kSelector or kMarkov
  int candidates = 0;  // that kSelector picks among
  bool has_confidence = false;
  std::vector<Token> head_tokens;  // of its head's rows; empty if that has the whole vocabulary

  int block_tokens() const { return block_rows - (first_row_guesses ? 0 : 1); }
  int head_rows() const {
    return head_tokens.empty() ? model.vocabulary : static_cast<int>(head_tokens.size());
  }
  // The offsets of one of a sublayer's two convolutions, for one row.
  int convolution_offsets() const {
    return convolution_taps > 0 ? convolution_taps * model.width / convolution_group : 0;
  }
};

// The sines and cosines by which a DSpark drafter is told a noise level.
inline constexpr int kNoiseFeatures = 128;

// Whether the file has the architecture "dflash", or the older "dspark".
bool is_dflash(const gguf::Metadata& metadata);

// Throws an Error for a key or a tensor that is missing or out of range, or does not suit `target`.
DflashSpec read_dflash_spec(const gguf::File& file, const ModelSpec& target);

}  // namespace ternd
