#include <algorithm>
#include <numeric>

#include "kernels/checks/check.h"
#include "kernels/checks/tools.h"

namespace ternd::checks {
namespace {

constexpr float kDeltaNetTolerance = 1e-4F;

// Some tokens of one of a layer's sequences.
struct Piece {
  int sequence = 0;
  Position first = 0;
  int tokens = 0;
  bool is_tentative = false;
};

// A layer whose states are on scattered pages, after another layer's. A token's inputs follow from
// its sequence and position.
class RecurrentLayer {
 public:
  RecurrentLayer(Backend& backend, StateLayout layout, int sequences, float magnitude = 1,
                 int64_t unused_bytes = 0)
      : backend_(backend),
        magnitude_(magnitude),
        state_{.page_stride = kBlocksPerPage * kStateBlockBytes + 256,
               .first_block = 2,
               .layout = layout},
        state_pages_(divide_up(state_.first_block + layout.blocks(), kBlocksPerPage)),
        pages_(sequences * state_pages_) {
    const auto first = static_cast<PageId>(divide_up(unused_bytes, state_.page_stride));
    std::iota(pages_.rbegin(), pages_.rend(), first);
    state_.pool = backend.allocate_pages(first + std::ssize(pages_), state_.page_stride);
    Values rates = random_values(layout.value_heads, 2, 0.1F);
    for (float& rate : rates) rate = -std::abs(rate);
    weights_ = {upload_values(backend, random_values(kConvolutionTaps * mixed_width(), 1)),
                upload_values(backend, rates),
                upload_values(backend, random_values(layout.value_heads, 3)),
                {upload_values(backend, random_values(kDeltaHeadSize, 4)), 1e-6F}};
  }

  Values step(std::initializer_list<Piece> pieces) {
    DeltaNetInput input = begin(pieces);
    const auto room = [&](Rows like) {
      return allocate_rows(backend_, static_cast<int>(batch_.tentative_rows.size()), like.width);
    };
    input.record = record_ = {room(input.mixed), room(input.alphas), room(input.betas)};
    const Rows output = allocate_rows(backend_, input.gates.count, input.gates.width);
    backend_.delta_net(input, weights_, state_, output);
    backend_.finish();
    return download_rows(backend_, output);
  }

  // Replays the accepted rows of the last step's tentative pieces, from that step's record.
  void replay(std::initializer_list<Piece> tentative, int accepted) {
    begin(tentative, accepted);
    backend_.delta_net({record_.mixed, {}, record_.alphas, record_.betas}, weights_, state_,
                       std::nullopt);
    backend_.finish();
  }

  Values first_strip() {
    const int64_t offset = pages_[0] * state_.page_stride + state_.first_block * kStateBlockBytes;
    return download_rows(backend_, {state_.pool.at(offset), 1, kStateBlockFloats});
  }

 private:
  static constexpr int kBlocksPerPage = 3;

  int mixed_width() const { return state_.layout.mixed_heads() * kDeltaHeadSize; }

  DeltaNetInput begin(std::initializer_list<Piece> pieces, std::optional<int> accepted = {}) {
    batch_.clear();
    for (const Piece& piece : pieces) {
      batch_.add_run(piece.first, std::vector<Token>(piece.tokens, piece.sequence), {}, 0,
                     std::span(pages_).subspan(piece.sequence * state_pages_, state_pages_));
      if (piece.is_tentative) batch_.make_tentative();
      if (accepted) batch_.runs.back().rows = *accepted;
    }
    backend_.begin_step(batch_);
    const int heads = state_.layout.value_heads;
    return {input_rows(0, mixed_width()), input_rows(1, heads * kDeltaHeadSize),
            input_rows(2, heads), input_rows(3, heads)};
  }

  Rows input_rows(int kind, int width) {
    Values values;
    for (size_t row = 0; row < batch_.tokens.size(); ++row) {
      const uint32_t seed = (batch_.positions[row] * 64 + batch_.tokens[row]) * 4 + kind;
      const Values more = random_values(width, seed, 2 * magnitude_);
      values.insert(values.end(), more.begin(), more.end());
    }
    return upload_rows(backend_, values, width);
  }

  Backend& backend_;
  float magnitude_;
  StateLayer state_;
  int state_pages_;
  std::vector<PageId> pages_;
  DeltaNetWeights weights_;
  DeltaNetRecord record_;
  Batch batch_;
};

void append(Values& to, std::span<const float> more) {
  to.insert(to.end(), more.begin(), more.end());
}

// Runs that are new, shorter than the convolution, and `longest`; then a state is started again.
void check_ragged_runs(Backend& device, StateLayout layout, int longest, float magnitude) {
  expect_like_reference("DeltaNet", device, kDeltaNetTolerance * magnitude, [&](Backend& backend) {
    RecurrentLayer layer(backend, layout, 3, magnitude);
    Values outputs = layer.step({{0, 0, longest}, {1, 0, 1}});
    append(outputs, layer.step({{1, 1, 1}, {2, 0, 2}, {0, longest, 2}}));
    append(outputs, layer.step({{0, 0, 1}, {2, 2, 3}, {1, 2, 2}}));
    return outputs;
  });
}

void check_any_cut(Backend& device, StateLayout layout) {
  constexpr int kTokens = 40;
  const Values whole = RecurrentLayer(device, layout, 1).step({{0, 0, kTokens}});
  const size_t width = whole.size() / kTokens;
  RecurrentLayer layer(device, layout, 2);
  Values pieces;
  Position first = 0;
  for (const int tokens : {1, 1, 2, 17, 1, 18}) {
    const Values outputs = layer.step({{1, 0, 3}, {0, first, tokens}});
    append(pieces, std::span(outputs).last(tokens * width));
    first += tokens;
  }
  expect_same_bits("DeltaNet in pieces", pieces, whole);
}

void check_drafts(Backend& device, StateLayout layout) {
  constexpr int kTokens = 14;
  const Values whole = RecurrentLayer(device, layout, 1).step({{0, 0, kTokens}});
  const size_t width = whole.size() / kTokens;
  RecurrentLayer layer(device, layout, 3);
  Values kept = layer.step({{0, 0, 2}});
  Position first = 2;
  for (const int accepted : {1, 5, 2}) {
    const Values outputs = layer.step({{1, 0, 6, true}, {2, 0, 1}, {0, first, 5, true}});
    layer.replay({{1, 0, 6}, {0, first, 5}}, accepted);
    append(kept, std::span(outputs).subspan(7 * width, accepted * width));
    first += accepted;
  }
  append(kept, layer.step({{0, first, kTokens - first}}));
  expect_same_bits("DeltaNet with drafts", kept, whole);
}

// An offset that wrapped would use other pages without any harm to the outputs, so the pool
// is also looked at.
void check_far_states(Backend& device, StateLayout layout) {
  const auto run = [&](int64_t unused_bytes) {
    RecurrentLayer layer(device, layout, 1, 1, unused_bytes);
    Values seen = layer.step({{0, 0, 3}});
    append(seen, layer.step({{0, 3, 2}}));
    append(seen, layer.first_strip());
    return seen;
  };
  expect_same_bits("states beyond 4 GiB", run(kFarBytes), run(0));
}

}  // namespace

std::vector<Check> delta_net_checks() {
  constexpr StateLayout kSmall{.key_heads = 2, .value_heads = 4};
  constexpr StateLayout kBonsai{.key_heads = 16, .value_heads = 48};
  const auto ragged = [](StateLayout layout, int longest, float magnitude = 1) {
    return [=](Backend& device) { check_ragged_runs(device, layout, longest, magnitude); };
  };
  return {
      {"delta_net", Depth::kStartUp, ragged({1, 2}, 3)},
      {"delta_net_prompt", Depth::kStartUp, ragged({1, 1}, 17)},
      {"delta_net_ragged", Depth::kQuick, ragged({3, 9}, 19)},
      {"delta_net_saturated", Depth::kQuick, ragged({2, 2}, 5, 30)},
      {"delta_net_same_in_pieces", Depth::kQuick, [=](Backend& d) { check_any_cut(d, kSmall); }},
      {"delta_net_same_with_drafts", Depth::kQuick, [=](Backend& d) { check_drafts(d, kSmall); }},
      {"delta_net_far_states", Depth::kQuick, [=](Backend& d) { check_far_states(d, kSmall); }},
      {"delta_net_full_size", Depth::kHardware, ragged(kBonsai, 200)},
      {"delta_net_full_size_in_pieces", Depth::kHardware,
       [=](Backend& d) { check_any_cut(d, kBonsai); }},
  };
}

}  // namespace ternd::checks
