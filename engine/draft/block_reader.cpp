#include "engine/draft/block_reader.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "engine/model/row_allocator.h"
#include "kernels/reference/elementwise.h"
#include "kernels/sampling_noise.h"

namespace ternd {
namespace {

using Readout = DflashSpec::Readout;

void download_into(Rows rows, std::vector<float>& values, Backend& backend) {
  values.resize(rows.bytes() / sizeof(float));
  backend.download(rows.buffer, values);
}

}  // namespace

template <typename Allocate>
BlockReader::Activations BlockReader::lay_out(const DflashSpec& spec, int lanes,
                                              const Allocate& allocate) {
  const int rows = lanes * spec.block_tokens();
  const int candidates = rows * spec.candidates;
  return {.logits = allocate(DraftHead::kMostRows, spec.head_rows()),
          .predecessors = allocate(lanes + candidates, spec.rank),
          .successors = allocate(lanes + candidates, spec.rank),
          .selectors = allocate(rows, spec.rank),
          .features = allocate(1, spec.model.width + spec.rank),
          .confidences = allocate(rows, 1)};
}

int64_t BlockReader::scratch_bytes(const DflashSpec& spec, int lanes) {
  RowCounter counter;
  lay_out(spec, lanes, std::ref(counter));
  return counter.bytes + DraftHead::scratch_bytes(spec.head_rows());
}

BlockReader::BlockReader(const DflashSpec& spec, const WeightsByRole& weights, int lanes,
                         Backend& backend)
    : spec_(spec),
      weights_(weights),
      backend_(backend),
      head_(weights[TensorRole::kOutput], backend),
      scratch_(lay_out(spec, lanes, RowAllocator{backend})) {}

void BlockReader::clear() {
  head_.clear();
  blocks_.clear();
  requests_.clear();
}

void BlockReader::add(const DraftSegment& segment, int rows) {
  SampleRequest request = segment.rows.samples.front();
  blocks_.push_back(
      {static_cast<int>(requests_.size()), rows, segment.rows.tokens.front(), request.temperature});
  // A head with a vocabulary of its own numbers its rows otherwise than masks and noise do.
  const bool is_mapped = !spec_.head_tokens.empty();
  if (is_mapped) request = {.seed = request.seed, .position = request.position, .top_logprobs = 0};
  if (spec_.readout == Readout::kSelector) {
    // This reports the likeliest tokens that the mask and the penalties leave.
    request = {.temperature = 1,
               .top_k = spec_.candidates,
               .seed = request.seed,
               .position = request.position,
               .adjustments = request.adjustments,
               .top_logprobs = spec_.candidates,
               .reports_after_sampling = true,
               .allowed = request.allowed};
  }
  for (int row = 0; row < rows; ++row, ++request.position) {
    requests_.push_back(request);
    request.allowed = {};  // the next mask depends on this guess
    request.logits = {};
  }
  head_.add_rows(rows, is_mapped ? ScoredTokens{} : segment.scored);
}

void BlockReader::submit(Rows residual) {
  results_.resize(requests_.size());
  if (spec_.readout == Readout::kSelector) {
    const Rows selectors = scratch_.selectors.slice(0, residual.count);
    backend_.multiply(normalised(residual),
                      std::array{weights_[TensorRole::kSelector].into(selectors)});
  }
  // The logits have room for only some of the blocks at a time.
  for (std::span<const Block> rest = blocks_; !rest.empty();) {
    const int first = rest.front().first_row;
    int rows = 0;
    size_t count = 0;
    while (count < rest.size() && rows + rest[count].rows <= DraftHead::kMostRows) {
      rows += rest[count++].rows;
    }
    const Rows logits = scratch_.logits.slice(0, rows);
    head_.score(normalised(residual.slice(first, rows)), first, logits);
    if (spec_.readout == Readout::kMarkov) {
      sample_in_turn(rest.first(count), residual, logits);
    } else {
      backend_.sample(logits, std::span(requests_).subspan(first, rows),
                      std::span(results_).subspan(first, rows));
    }
    rest = rest.subspan(count);
  }
}

std::span<const DraftToken> BlockReader::collect() {
  backend_.finish();
  chosen_.clear();
  for (const SampledToken& result : results_) {
    chosen_.push_back({token_of(result.token), std::exp(result.logprob)});
  }
  if (spec_.readout == Readout::kSelector) select();
  if (spec_.has_confidence) {
    download_into(scratch_.confidences.slice(0, static_cast<int>(chosen_.size())), row_values_,
                  backend_);
    for (size_t row = 0; row < chosen_.size(); ++row) {
      chosen_[row].probability = reference::sigmoid(row_values_[row]);
    }
  }
  guesses_.assign(blocks_.size() * spec_.block_tokens(), {});
  for (size_t i = 0; i < blocks_.size(); ++i) {
    std::copy_n(&chosen_[blocks_[i].first_row], blocks_[i].rows,
                &guesses_[i * spec_.block_tokens()]);
  }
  return guesses_;
}

Token BlockReader::token_of(Token head_row) const {
  return spec_.head_tokens.empty() ? head_row : spec_.head_tokens[head_row];
}

ProductInput BlockReader::normalised(Rows residual) const {
  return {residual, weights_[TensorRole::kOutputNorm].norm()};
}

// Begins a step, in which it fetches the table's rows for the tokens of `looked_up_`.
Rows BlockReader::look_up(TensorRole table, Rows room) {
  const Rows rows = room.slice(0, static_cast<int>(looked_up_.size()));
  table_batch_.clear();
  table_batch_.add_run(0, looked_up_, {}, 0);
  backend_.begin_step(table_batch_);
  backend_.embed(weights_[table].matrix, rows);
  return rows;
}

// Each row's logits depend on the guess before, so the host waits for the device once for each row
// of a block. `logits` are those of these blocks' rows.
void BlockReader::sample_in_turn(std::span<const Block> blocks, Rows residual, Rows logits) {
  const int most_rows = std::ranges::max(blocks, {}, &Block::rows).rows;
  for (int depth = 0; depth < most_rows; ++depth) {
    backend_.finish();
    looked_up_.clear();
    for (const Block& block : blocks) {
      const int row = block.first_row + std::min(depth, block.rows);
      looked_up_.push_back(depth == 0 ? block.anchor : token_of(results_[row - 1].token));
    }
    const Rows predecessors = look_up(TensorRole::kPredecessors, scratch_.predecessors);
    for (int i = 0; i < std::ssize(blocks); ++i) {
      if (depth >= blocks[i].rows) continue;
      const int row = blocks[i].first_row + depth;
      const Rows predecessor = predecessors.slice(i, 1);
      const Rows own = logits.slice(row - blocks.front().first_row, 1);
      head_.add_product(weights_[TensorRole::kSuccessors].matrix, predecessor, row, own);
      backend_.sample(own, {&requests_[row], 1}, {&results_[row], 1});
      if (!spec_.has_confidence) continue;
      backend_.concatenate(
          std::array{normalised(residual.slice(row, 1)), ProductInput{predecessor}},
          scratch_.features);
      const Rows confidence = scratch_.confidences.slice(row, 1);
      backend_.multiply({scratch_.features},
                        std::array{weights_[TensorRole::kConfidence].into(confidence)});
    }
  }
}

// The tables' rows are fetched for each block's anchor, and then for all its candidates.
void BlockReader::select() {
  looked_up_.clear();
  for (const Block& block : blocks_) {
    looked_up_.push_back(block.anchor);
    for (const SampledToken& result : std::span(results_).subspan(block.first_row, block.rows)) {
      for (int i = 0; i < result.top_count; ++i)
        looked_up_.push_back(token_of(result.top[i].token));
    }
  }
  const Rows predecessors = look_up(TensorRole::kPredecessors, scratch_.predecessors);
  const Rows successors = scratch_.successors.slice(0, predecessors.count);
  backend_.embed(weights_[TensorRole::kSuccessors].matrix, successors);
  download_into(predecessors, predecessors_, backend_);
  download_into(successors, successors_, backend_);
  download_into(scratch_.selectors.slice(0, static_cast<int>(results_.size())), row_values_,
                backend_);
  backend_.finish();

  auto place = looked_up_.begin();
  const auto offset = [&](auto token) { return (token - looked_up_.begin()) * spec_.rank; };
  for (const Block& block : blocks_) {
    auto previous = place++;
    for (int row = block.first_row; row < block.first_row + block.rows; ++row) {
      chosen_[row] = select_one(row, block.temperature, &predecessors_[offset(previous)],
                                &successors_[offset(place)]);
      previous = std::find(place, place + results_[row].top_count, chosen_[row].token);
      place += results_[row].top_count;
    }
  }
}

// Above a temperature of 0, it draws with the noise that the target will use.
DraftToken BlockReader::select_one(int row, float temperature, const float* predecessor,
                                   const float* successors) const {
  const SampledToken& candidates = results_[row];
  const float* selector = &row_values_[static_cast<size_t>(row) * spec_.rank];
  const SamplingNoise noise(requests_[row].seed, requests_[row].position);
  std::array<double, kMaxTopLogprobs> scores{};
  std::array<double, kMaxTopLogprobs> draws{};
  for (int i = 0; i < candidates.top_count; ++i, successors += spec_.rank) {
    scores[i] = candidates.top[i].logprob;
    for (int k = 0; k < spec_.rank; ++k) scores[i] += predecessor[k] * selector[k] * successors[k];
    draws[i] = temperature > 0 ? scores[i] / temperature + noise(token_of(candidates.top[i].token))
                               : scores[i];
  }
  const auto best =
      std::max_element(draws.begin(), draws.begin() + candidates.top_count) - draws.begin();
  double mass = 0;
  for (int i = 0; i < candidates.top_count; ++i) mass += std::exp(scores[i] - scores[best]);
  return {token_of(candidates.top[best].token), static_cast<float>(1 / mass)};
}

}  // namespace ternd
