#include "engine/draft/dflash_drafter.h"

#include <algorithm>
#include <utility>

#include "kernels/check.h"

namespace ternd {
namespace {

// A step can seldom afford to verify more rows than this.
constexpr int kMostBlockRows = 64;

int block_lanes(const DflashSpec& spec) { return kMostBlockRows / spec.block_rows; }

DflashNetwork::Sizes network_sizes(const DflashSpec& spec, int step_tokens) {
  return {.context_rows = step_tokens, .block_rows = block_lanes(spec) * spec.block_rows};
}

// The pages that a row may see before its own.
int earlier_pages(const DflashSpec& spec) {
  WindowPlan longest;
  for (const LayerSpec& layer : spec.model.layers) {
    longest.tokens = std::max(longest.tokens, layer.attention()->window);
  }
  return longest.earlier_blocks();
}

std::vector<KvLayer> caches_in(std::span<const StatePart> state, const DevicePages& pool) {
  std::vector<KvLayer> caches;
  for (const StatePart& part : state) caches.push_back(part.kv_layer(pool));
  return caches;
}

}  // namespace

int64_t DflashDrafter::scratch_bytes(const DflashSpec& spec, int step_tokens) {
  return DflashNetwork::scratch_bytes(spec, network_sizes(spec, step_tokens)) +
         BlockReader::scratch_bytes(spec, block_lanes(spec));
}

int DflashDrafter::ring_pages(const DflashSpec& spec, int step_tokens) {
  return std::max(earlier_pages(spec) + 2, divide_up(step_tokens, kPageTokens) + 1);
}

DflashDrafter::DflashDrafter(DflashSpec spec, const Weights& weights,
                             std::span<const float> noise_embeddings,
                             std::span<const StatePart> state, const Trunk& trunk, Backend& backend)
    : spec_(std::move(spec)),
      limits_{.lanes = block_lanes(spec_), .block_tokens = spec_.block_tokens()},
      trunk_(trunk),
      backend_(backend),
      network_(spec_, weights, caches_in(state, trunk.pages), noise_embeddings,
               network_sizes(spec_, trunk.step_tokens), backend),
      reader_(spec_, weights.outer, limits_.lanes, backend),
      block_(spec_.block_rows, spec_.mask) {
  const auto block_pages = [](const StatePart& part) { return part.window_page.count; };
  trunk_.rules.window_pages = block_pages(std::ranges::max(state, {}, block_pages));
}

// A block is cut short where its sequence's pages end.
void DflashDrafter::submit(const DraftPlan& plan) {
  trunk_.mover->copy(plan.copies);
  TERND_CHECK(!plan.segments.empty() && std::ssize(plan.segments) <= limits_.lanes);
  batch_.clear();
  reader_.clear();
  for (const DraftSegment& segment : plan.segments) {
    const int rows = std::min(segment.block_rows, spec_.block_rows);
    const int guesses = rows - (spec_.block_rows - spec_.block_tokens());
    TERND_CHECK(segment.rows.tokens.size() == 1 && segment.rows.samples.size() == 1);
    TERND_CHECK(segment.depth == 0 && guesses > 0);
    block_.front() = segment.rows.tokens.front();
    Segment block = segment.rows;
    block.tokens = std::span(block_).first(rows);
    add_to_batch(block, guesses);
    batch_.join_rows(batch_.runs.back().first_row, rows);
    reader_.add(segment, guesses);
  }
  reader_.submit(network_.run_blocks(batch_));
  backend_.flush();
}

bool DflashDrafter::reads(int layer) const { return std::ranges::count(spec_.taps, layer) > 0; }

void DflashDrafter::read_residual(int layer, int first_row, Rows residual, Backend& device) {
  for (int index = 0; index < std::ssize(spec_.taps); ++index) {
    if (spec_.taps[index] != layer) continue;
    const Rows tap =
        network_.tap(index, first_row + residual.count).slice(first_row, residual.count);
    if (&device == &backend_) {
      backend_.copy(residual.buffer, tap.buffer, tap.bytes());
    } else {
      transfer_.carry(device, residual, backend_, tap);
    }
  }
}

void DflashDrafter::follow(std::span<const Segment> segments) {
  batch_.clear();
  for (const Segment& segment : segments) add_to_batch(segment, 0);
  // Where a picture goes through a few layers at a time, other sequences' steps have overwritten
  // its taps. It gets keys and values of zero.
  for (int index = 0; index < std::ssize(spec_.taps) && segments.front().layers > 0; ++index) {
    backend_.add_rows({}, 1, network_.tap(index, static_cast<int>(batch_.tokens.size())));
  }
  network_.store_context(batch_);
}

// If its windows lie in a ring, that is the last of the sequence's state pages.
void DflashDrafter::add_to_batch(Segment segment, int outputs) {
  if (const int block_pages = trunk_.rules.window_pages; block_pages > 0) {
    const int places = ring_pages(spec_, trunk_.step_tokens);
    const std::span<const PageId> ring =
        segment.state.last(static_cast<size_t>(places) * block_pages);
    const Position end = segment.first + static_cast<Position>(segment.tokens.size());
    segment.first_window_page = std::max(0, segment.first / kPageTokens - earlier_pages(spec_));
    window_.clear();
    for (int page = segment.first_window_page; page * kPageTokens < end; ++page) {
      const auto block = ring.begin() + int64_t{page % places} * block_pages;
      window_.insert(window_.end(), block, block + block_pages);
    }
    segment.window = window_;
  }
  add_segment(segment, trunk_.rules, outputs, batch_);
}

}  // namespace ternd
