#include "tests/support/fake_runner.h"

#include <algorithm>
#include <bit>
#include <random>

#include "engine/sampling/sampling_state.h"
#include "kernels/check.h"

namespace ternd::test {
namespace {

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (std::rotl(hash, 23) ^ (value + 1)) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

// Like real keys and values, a slot depends on its whole prefix.
uint64_t slot_value(uint64_t earlier_slots, Token token) { return mix(earlier_slots, token); }

uint64_t next_state(uint64_t state, Token token, int part) { return mix(state, token + part); }

SampledToken sample(uint64_t hidden, const SampleRequest& request, int vocabulary) {
  uint64_t draw = mix(mix(hidden, request.seed), request.position);
  for (const LogitAdjustment& adjustment : request.adjustments) {
    draw = mix(mix(draw, adjustment.token), std::bit_cast<uint32_t>(adjustment.offset));
  }
  return {.token = request.forced.value_or(static_cast<Token>(draw % vocabulary)),
          .logprob = request.top_logprobs ? -static_cast<float>(hidden % 1000003) : 0};
}

}  // namespace

FakeRunner::FakeRunner(const RunnerLimits& limits) : limits_(limits), pages_(limits.pages) {
  results_.reserve(limits.step_tokens);
}

void FakeRunner::submit(const StepPlan& plan) {
  if (before_step) before_step(plan);
  results_.clear();
  for (const PageCopy& copy : plan.copies) pages_.at(copy.to) = pages_.at(copy.from);
  size_t rows = 0;
  for (const Segment& segment : plan.segments) {
    run(segment);
    rows += segment.tokens.size();
  }
  TERND_CHECK(rows > 0 && rows <= static_cast<size_t>(limits_.step_tokens));
}

void FakeRunner::run(const Segment& segment) {
  const Position end = segment.first + static_cast<Position>(segment.tokens.size());
  const Position first_sampled = end - static_cast<Position>(segment.samples.size());
  TERND_CHECK(segment.first < end && segment.first <= first_sampled && end <= limits_.context);
  TERND_CHECK(std::ssize(segment.pages) * kPageTokens >= end);
  TERND_CHECK(std::ssize(segment.state) == limits_.state_pages);

  uint64_t slots = 0;
  for (Position row = 0; row < end; ++row) {
    uint64_t& slot = pages_.at(segment.pages[row / kPageTokens])[row % kPageTokens];
    if (row < segment.first) {
      slots = mix(slots, slot);
      continue;
    }
    const Token token = segment.tokens[row - segment.first];
    slot = slot_value(slots, token);
    slots = mix(slots, slot);
    uint64_t hidden = slots;
    for (int part = 0; part < limits_.state_pages; ++part) {
      Page& state = pages_.at(segment.state[part]);
      state.fill(next_state(row == 0 ? 0 : state[row % kPageTokens], token, part));
      hidden = mix(hidden, state.front());
    }
    if (row >= first_sampled) {
      results_.push_back(sample(hidden, segment.samples[row - first_sampled], limits_.vocabulary));
    }
  }
}

GenerationUpdate expected_output(const GenerationRequest& request, const RunnerLimits& limits) {
  const auto prompt_length = static_cast<Position>(request.prompt.size());
  const Position longest = std::min(prompt_length + request.max_tokens, limits.context);
  GenerationUpdate output{.finish = FinishReason::kLength};
  SamplingState sampling(request.sampling, request.prompt, request.max_tokens);
  std::vector<Token> tokens = request.prompt;
  std::vector<uint64_t> state(limits.state_pages);
  uint64_t slots = 0;
  for (Position row = 0; row + 1 < longest; ++row) {
    slots = mix(slots, slot_value(slots, tokens[row]));
    uint64_t hidden = slots;
    for (int part = 0; part < limits.state_pages; ++part) {
      state[part] = next_state(state[part], tokens[row], part);
      hidden = mix(hidden, state[part]);
    }
    if (row + 1 < prompt_length) {
      const SampleRequest score{.forced = tokens[row + 1], .top_logprobs = 0};
      if (request.score_prompt) {
        output.prompt_scores.push_back(sample(hidden, score, limits.vocabulary));
      }
      continue;
    }
    SampleRequest draw = sampling.request();
    draw.top_logprobs = request.top_logprobs;
    output.tokens.push_back(sample(hidden, draw, limits.vocabulary));
    tokens.push_back(output.tokens.back().token);
    sampling.append(tokens);
    if (std::count(request.end_tokens.begin(), request.end_tokens.end(), tokens.back()) > 0) {
      output.finish = FinishReason::kEndToken;
      break;
    }
  }
  return output;
}

std::vector<Token> random_tokens(int count, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % 100);
  return tokens;
}

void append(GenerationUpdate& total, const GenerationUpdate& update) {
  total.prompt_scores.insert(total.prompt_scores.end(), update.prompt_scores.begin(),
                             update.prompt_scores.end());
  total.tokens.insert(total.tokens.end(), update.tokens.begin(), update.tokens.end());
  total.stats = update.stats;
  total.finish = update.finish;
}

}  // namespace ternd::test
