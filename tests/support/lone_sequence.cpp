#include "tests/support/lone_sequence.h"

#include <numeric>

#include "kernels/check.h"

namespace ternd::test {
namespace {

constexpr int kLonePages = 2;

gguf::File write_and_open(const TinyModel& model, const std::filesystem::path& path) {
  write_tiny_model(model, path);
  return gguf::File::open(path);
}

// They are in falling order.
LonePages pages_of_lane(const RunnerLimits& limits, int lane) {
  std::vector<PageId> ids(LonePages::count(limits, kLonePages * kPageTokens));
  std::iota(ids.rbegin(), ids.rend(), static_cast<PageId>(lane * ids.size()));
  TERND_CHECK(ids.front() < limits.pages);
  return {limits, kLonePages * kPageTokens, ids};
}

}  // namespace

std::vector<Token> parity_prompt(int length) {
  std::vector<Token> prompt;
  for (int64_t i = 0; i < length; ++i) prompt.push_back((i * i * i / 7 + 31 * i + 5) % 512);
  return prompt;
}

TinyFile::TinyFile(const TinyModel& model) : file_(write_and_open(model, path())) {}

LoadedModel TinyFile::load(const DraftOptions& speculation, CacheType cache) const {
  const MemoryOptions memory{.key_type = cache,
                             .value_type = cache,
                             .cache_tokens = 2 * kLonePages * kPageTokens,
                             .slots = 2};
  return load_model(file_, {.devices = on_cpu(), .memory = memory, .speculation = speculation});
}

LoneSequence::LoneSequence(Runner& runner, int lane)
    : runner_(runner), lane_(lane), pages_(pages_of_lane(runner.limits(), lane)) {}

Segment LoneSequence::segment(Position first, std::span<const Token> tokens,
                              std::span<const SampleRequest> samples) const {
  Segment rows = pages_.segment(first, tokens);
  rows.samples = samples;
  return rows;
}

LoneSequence::Logits LoneSequence::verify(std::span<const Token> tokens, int rejected) {
  std::vector<Token> rows(tokens.begin(), tokens.end());
  rows.resize(tokens.size() + rejected, 'x');
  Logits logits(rows.size(), std::vector<float>(runner_.limits().vocabulary));
  std::vector<SampleRequest> samples;
  for (std::vector<float>& row : logits) samples.push_back({.logits = row});
  StepPlan plan{.segments = {segment(length(), rows, samples)}};
  if (rejected > 0) plan.segments[0].drafts = static_cast<int>(rows.size()) - 1;

  runner_.submit(plan);
  runner_.collect();
  if (rejected > 0) runner_.accept(std::vector{static_cast<int>(tokens.size())});
  text_.insert(text_.end(), tokens.begin(), tokens.end());
  logits.resize(tokens.size());
  return logits;
}

LoneSequence::Logits LoneSequence::draft(std::span<const Token> tokens) {
  Drafter& drafter = *runner_.drafter();
  const std::optional<RunnerLimits>& pool = drafter.limits().pool;
  const RunnerLimits& limits = pool ? *pool : runner_.limits();
  const LonePages pages = pages_of_lane(limits, lane_);
  std::vector<Token> text = text_;
  Logits logits(tokens.size(), std::vector<float>(limits.vocabulary));
  Position first = pool ? drafter_length_ : length();
  for (int depth = 0; depth < std::ssize(tokens); ++depth) {
    text.push_back(tokens[depth]);
    const SampleRequest sample{.logits = logits[depth]};
    Segment rows = pages.segment(first, std::span(text).subspan(first));
    rows.samples = {&sample, 1};
    const DraftPlan plan{.segments = {{rows, depth, lane_}}};
    drafter.submit(plan);
    drafter.collect();
    first = static_cast<Position>(text.size());
  }
  drafter_length_ = length() + 1;
  return logits;
}

}  // namespace ternd::test
