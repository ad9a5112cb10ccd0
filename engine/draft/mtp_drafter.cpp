#include "engine/draft/mtp_drafter.h"

#include <algorithm>
#include <array>
#include <functional>

#include "engine/draft/guesses.h"
#include "engine/model/row_allocator.h"

namespace ternd {
namespace {

void copy_rows(Rows from, Rows to, Backend& backend) {
  backend.copy(from.buffer, to.buffer, to.bytes());
}

}  // namespace

template <typename Allocate>
MtpDrafter::Activations MtpDrafter::lay_out(int width, int step_tokens, const Allocate& allocate) {
  return {.hidden = allocate(step_tokens, width),
          .previous = allocate(step_tokens, width),
          .joined = allocate(step_tokens, 2 * width),
          .lanes = allocate(kDraftLanes, width),
          .zeros = allocate(1, width)};
}

int64_t MtpDrafter::scratch_bytes(const ModelSpec& head, int step_tokens) {
  RowCounter counter;
  lay_out(head.width, step_tokens, std::ref(counter));
  return counter.bytes + Transformer::scratch_bytes(head, {.layers = 1}, step_tokens, 0) +
         DraftHead::scratch_bytes(head.vocabulary);
}

int MtpDrafter::state_blocks(const ModelSpec& head) {
  return divide_up(head.width, kStateBlockFloats);
}

MtpDrafter::MtpDrafter(const ModelSpec& head, const Weights& weights, const StatePart& state,
                       const Trunk& trunk, Backend& backend)
    : limits_{.lanes = kDraftLanes},
      trunk_(trunk),
      state_(state),
      weights_(weights.layers.front()),
      output_norm_(weights.outer[TensorRole::kOutputNorm].norm()),
      backend_(backend),
      block_(head, weights, {backend, {.layers = 1}, trunk.pages, {&state, 1}, trunk.step_tokens}),
      head_(weights.outer[TensorRole::kOutput], backend),
      scratch_(lay_out(head.width, trunk.step_tokens, RowAllocator{backend})) {
  backend.upload(scratch_.zeros.buffer, std::vector<float>(head.width));
  block_.set_logits_hook(std::bind_front(&DraftHead::score, &head_));
}

void MtpDrafter::submit(const DraftPlan& plan) {
  trunk_.mover->copy(plan.copies);
  const int rows = static_cast<int>(plan.segments.size());
  TERND_CHECK(rows <= limits_.lanes);
  batch_.clear();
  samples_.clear();
  head_.clear();
  results_.resize(rows);
  if (rows == 0) return;

  for (int row = 0; row < rows; ++row) {
    const Segment& segment = plan.segments[row].rows;
    const int depth = plan.segments[row].depth;
    const int lane = plan.segments[row].lane;
    TERND_CHECK(segment.tokens.size() == 1 && segment.samples.size() == 1);
    TERND_CHECK(lane >= 0 && lane < limits_.lanes);
    add_segment(segment, trunk_.rules, 1, batch_);
    head_.add_rows(1, plan.segments[row].scored);
    samples_.push_back(segment.samples.front());
    if (depth == 0) {
      load_hidden(segment, scratch_.previous.slice(row, 1));
    } else {
      copy_rows(scratch_.lanes.slice(lane, 1), scratch_.previous.slice(row, 1), backend_);
    }
  }
  const Rows result = run_block();
  backend_.concatenate(std::array{ProductInput{result, output_norm_}},
                       scratch_.hidden.slice(0, rows));
  for (int row = 0; row < rows; ++row) {
    copy_rows(scratch_.hidden.slice(row, 1), scratch_.lanes.slice(plan.segments[row].lane, 1),
              backend_);
  }
  block_.sample(result, samples_, results_);
  backend_.flush();
}

std::span<const DraftToken> MtpDrafter::collect() {
  backend_.finish();
  return to_guesses(results_, guesses_);
}

void MtpDrafter::read_residual(int layer, int first_row, Rows residual, Backend& /*device*/) {
  if (!reads(layer)) return;
  backend_.concatenate(std::array{ProductInput{residual, trunk_.output_norm}},
                       scratch_.hidden.slice(first_row, residual.count));
}

// With no output rows, the block only stores its keys and values.
void MtpDrafter::follow(std::span<const Segment> segments) {
  batch_.clear();
  for (const Segment& segment : segments) {
    add_segment(segment, trunk_.rules, 0, batch_);
    const int first = batch_.runs.back().first_row;
    const int shifted = batch_.runs.back().rows - 1;
    load_hidden(segment, scratch_.previous.slice(first, 1));
    copy_rows(scratch_.hidden.slice(first, shifted), scratch_.previous.slice(first + 1, shifted),
              backend_);
    if (segment.drafts == 0) store_hidden(scratch_.hidden.slice(first + shifted, 1), segment);
  }
  run_block();
}

void MtpDrafter::accept(std::span<const Segment> segments, std::span<const int> rows) {
  for (size_t i = 0; i < segments.size(); ++i) {
    if (segments[i].drafts == 0) continue;
    store_hidden(scratch_.hidden.slice(batch_.runs[i].first_row + rows[i] - 1, 1), segments[i]);
  }
}

Rows MtpDrafter::run_block() {
  const Rows residual = block_.begin(batch_);
  block_.embed(residual);
  const Rows joined = scratch_.joined.slice(0, residual.count);
  const ProductInput halves[] = {
      {residual, weights_[TensorRole::kMtpEmbeddingNorm].norm()},
      {scratch_.previous.slice(0, residual.count), weights_[TensorRole::kMtpHiddenNorm].norm()}};
  backend_.concatenate(halves, joined);
  backend_.multiply({joined}, std::array{weights_[TensorRole::kMtpProjection].into(residual)});
  return block_.run_layers(batch_, nullptr);
}

// Calls visit(place in the state, place in the vector, bytes) for each block of a hidden vector.
template <typename Visit>
void MtpDrafter::for_each_hidden_block(const Segment& segment, Rows vector,
                                       const Visit& visit) const {
  int block = 0;
  for (int64_t offset = 0; offset < vector.bytes(); offset += kStateBlockBytes) {
    visit(state_.block(trunk_.pages, segment.state, block++), vector.buffer.at(offset),
          std::min(kStateBlockBytes, vector.bytes() - offset));
  }
}

void MtpDrafter::load_hidden(const Segment& segment, Rows to) {
  if (segment.first == 0) return copy_rows(scratch_.zeros, to, backend_);
  for_each_hidden_block(segment, to, [&](Buffer stored, Buffer part, int64_t bytes) {
    backend_.copy(stored, part, bytes);
  });
}

void MtpDrafter::store_hidden(Rows from, const Segment& segment) {
  for_each_hidden_block(segment, from, [&](Buffer stored, Buffer part, int64_t bytes) {
    backend_.copy(part, stored, bytes);
  });
}

}  // namespace ternd
