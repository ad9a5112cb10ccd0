#include "tests/support/fake_drafter.h"

#include "kernels/check.h"

namespace ternd::test {

FakeDrafter::FakeDrafter(const DrafterLimits& limits, double copy_rate, FakePool& target)
    : limits_(limits),
      own_pool_(limits.pool ? std::make_optional<FakePool>(*limits.pool, copy_rate) : std::nullopt),
      pool_(own_pool_ ? *own_pool_ : target),
      lane_ends_(limits.lanes) {}

void FakeDrafter::submit(const DraftPlan& plan) {
  if (before_pass) before_pass(plan);
  block_tokens_ = plan.is_for_rival ? limits_.rival->block_tokens : limits_.block_tokens;
  accuracy_ = plan.is_for_rival ? rival_accuracy : accuracy;
  guesses_.clear();
  pool_.copy(plan.copies);
  int64_t rows = 0;
  for (const DraftSegment& segment : plan.segments) {
    run(segment);
    rows += std::ssize(segment.rows.tokens);
  }
  TERND_CHECK(rows > 0 && rows <= pool_.limits().step_tokens);
}

void FakeDrafter::run(const DraftSegment& segment) {
  const Segment& rows = segment.rows;
  const Position end = rows.first + static_cast<Position>(rows.tokens.size());
  const bool reads_text = own_pool_ && segment.depth == 0;
  TERND_CHECK(reads_text || (rows.tokens.size() == 1 && rows.samples.size() == 1));
  Position& lane_end = lane_ends_.at(segment.lane);
  TERND_CHECK(segment.depth == 0 || (block_tokens_ == 1 && lane_end == rows.first));
  lane_end = end;

  const int rows_past_state = own_pool_ && segment.depth > 0 ? segment.depth - 1 : segment.depth;
  FakeModel model = pool_.resume(rows, rows.first - rows_past_state);
  for (Position row = rows.first; row < end; ++row) pool_.write_row(rows, row, model);
  if (reads_text) pool_.write_state(rows, model.hash());
  for (const SampleRequest& request : rows.samples) guess(model, request);
}

void FakeDrafter::guess(FakeModel model, SampleRequest request) {
  const auto uniform = [&](int salt) {
    return static_cast<float>(mix(mix(model.hash(), salt), request.seed) % 1000) / 1000;
  };
  for (int i = 0; i < block_tokens_; ++i, ++request.position) {
    const Token token = model.sample(request).token;
    guesses_.push_back(uniform(1) < accuracy_ ? DraftToken{token, 0.4F + 0.6F * uniform(2)}
                                              : DraftToken{(token + 1) % pool_.limits().vocabulary,
                                                           0.7F * uniform(2)});
    model.read(model.slot_for(guesses_.back().token));
  }
}

}  // namespace ternd::test
