#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/architectures/dflash.h"
#include "engine/draft/draft_head.h"

namespace ternd {

// Turns the rows that a DFlash drafter has computed into guesses, by its DflashSpec::Readout.
class BlockReader {
 public:
  static int64_t scratch_bytes(const DflashSpec& spec, int lanes);

  // `spec` must outlive the reader.
  BlockReader(const DflashSpec& spec, const WeightsByRole& weights, int lanes, Backend& backend);

  void clear();

  // Adds a sequence that has `rows` guessing rows. They follow those of the sequence before it.
  void add(const DraftSegment& segment, int rows);

  // Starts on the last residual of those rows, which must stay as it is until `collect`.
  void submit(Rows residual);

  // Gives DflashSpec::block_tokens guesses for each sequence. Those past its rows have no chance.
  std::span<const DraftToken> collect();

 private:
  struct Block {
    int first_row = 0;
    int rows = 0;
    Token anchor = 0;       // the last known token
    float temperature = 0;  // the request's
  };

  struct Activations {
    Rows logits;
    Rows predecessors, successors;  // rows of those tables
    Rows selectors;                 // for each row, what weighs the product of the two
    Rows features, confidences;     // the input and the results of the confidence head
  };

  template <typename Allocate>
  static Activations lay_out(const DflashSpec& spec, int lanes, const Allocate& allocate);

  Token token_of(Token head_row) const;
  ProductInput normalised(Rows residual) const;
  Rows look_up(TensorRole table, Rows room);

  void sample_in_turn(std::span<const Block> blocks, Rows residual, Rows logits);
  void select();
  DraftToken select_one(int row, float temperature, const float* predecessor,
                        const float* successors) const;

  const DflashSpec& spec_;
  WeightsByRole weights_;
  Backend& backend_;
  DraftHead head_;
  Activations scratch_;

  std::vector<Block> blocks_;
  std::vector<SampleRequest> requests_;  // these three have one for each row
  std::vector<SampledToken> results_;
  std::vector<DraftToken> chosen_;
  std::vector<Token> looked_up_;
  Batch table_batch_;
  std::vector<float> predecessors_, successors_, row_values_;  // copies from the device
  std::vector<DraftToken> guesses_;
};

}  // namespace ternd
