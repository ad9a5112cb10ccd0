#include "engine/commands/selftest/selftest.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/base/error.h"
#include "engine/base/quote.h"

namespace ternd::selftest {
namespace {

// The prompt ends just past a page, so that it can be found in the cache.
constexpr int kPromptTokens = kPageTokens + 3;
constexpr int kGeneratedTokens = 8;
constexpr int kNeighbours = 2;
constexpr std::string_view kSentence =
    "A transfer leaves the harbour at 7:45, whatever the weather. ";

// The limit is in nats. Two runtimes that round activations to 8 bits differ by about 0.1, and a
// weight that is read in the wrong order makes that several.
constexpr double kPeerTolerance = 0.3;

Check verdict(std::string name, bool passed, std::string detail) {
  return {std::move(name), passed ? Outcome::kPassed : Outcome::kFailed, std::move(detail)};
}

GenerationUpdate read_to_end(Generation generation) {
  GenerationUpdate all;
  while (!all.finish) {
    const GenerationUpdate more = generation.wait();
    all.prompt_scores.insert(all.prompt_scores.end(), more.prompt_scores.begin(),
                             more.prompt_scores.end());
    all.tokens.insert(all.tokens.end(), more.tokens.begin(), more.tokens.end());
    all.stats = more.stats;
    all.finish = more.finish;
  }
  return all;
}

std::vector<Token> ids_of(std::span<const SampledToken> samples) {
  std::vector<Token> tokens;
  for (const SampledToken& sample : samples) tokens.push_back(sample.token);
  return tokens;
}

std::vector<Token> sample_prompt(const Tokenizer& tokenizer) {
  std::string text;
  for (int i = 0; i < kPromptTokens; ++i) text += kSentence;
  std::vector<Token> tokens = tokenizer.encode(text, {.add_special = true});
  tokens.resize(kPromptTokens);
  return tokens;
}

// One logit that is NaN or +infinity spoils the sum that all log-probabilities share.
Check check_finite(std::span<const SampledToken> samples) {
  const auto faults = std::count_if(samples.begin(), samples.end(), [](const SampledToken& sample) {
    return !std::isfinite(sample.logprob);
  });
  return verdict("finite", faults == 0,
                 fmt::format("{} of {} positions have finite log-probabilities",
                             std::ssize(samples) - faults, samples.size()));
}

Check compare_bits(std::string name, std::span<const SampledToken> samples,
                   std::span<const SampledToken> alone, std::string_view how) {
  const bool same = std::ranges::equal(samples, alone);
  return verdict(std::move(name), same,
                 fmt::format("{} bits {}", same ? "the same" : "different", how));
}

Check compare_ids(std::string name, std::span<const Token> found, std::span<const Token> known) {
  const bool same = std::ranges::equal(found, known);
  return verdict(std::move(name), same,
                 fmt::format("ids {}{}", fmt::join(found, " "),
                             same ? "" : fmt::format(", but should be {}", fmt::join(known, " "))));
}

Check compare_likelihood(std::span<const SampledToken> scores, const KnownAnswer& known) {
  double nll = 0;
  for (const SampledToken& sample : scores) nll -= sample.logprob;
  nll /= static_cast<double>(scores.size());
  const std::string found = fmt::format("mean negative log-likelihood {:.3f}", nll);
  if (!known.mean_nll) {
    return {"known_likelihood", Outcome::kSkipped,
            fmt::format("{}; none is published for {}", found, known.model)};
  }
  return verdict("known_likelihood", std::abs(nll - *known.mean_nll) <= known.nll_tolerance,
                 fmt::format("{}; {} gives {:.2f}, within {}", found, known.model, *known.mean_nll,
                             known.nll_tolerance));
}

Check compare_tokenizers(std::span<const PeerAnswer> answers, const Tokenizer& tokenizer) {
  size_t count = 0;
  for (const PeerAnswer& answer : answers) {
    const std::vector<Token> ours = tokenizer.encode(answer.text, {.add_special = true});
    const std::vector<Token>& theirs = answer.tokens;
    if (ours != theirs) {
      const auto difference = std::mismatch(ours.begin(), ours.end(), theirs.begin(), theirs.end());
      return verdict("peer_tokens", false,
                     fmt::format("the ids of {} differ from token {} on", quote(answer.text),
                                 difference.first - ours.begin()));
    }
    count += ours.size();
  }
  return verdict("peer_tokens", true,
                 fmt::format("the same {} ids for {} texts", count, answers.size()));
}

struct Differences {
  double sum = 0;
  int count = 0;
  int positions = 0;
  int misses = 0;  // positions at which the peer's likeliest token is not among ours

  void add(std::span<const TokenLogprob> theirs, const SampledToken& sample) {
    const auto ours = std::span(sample.top).first(sample.top_count);
    for (const TokenLogprob& their : theirs) {
      const auto our = std::ranges::find(ours, their.token, &TokenLogprob::token);
      // A token that is not on our list is no likelier than the last that is.
      sum += std::abs(their.logprob - (our != ours.end() ? *our : sample.top.back()).logprob);
      if (our == ours.end() && &their == &theirs.front()) ++misses;
      ++count;
    }
    ++positions;
  }
};

}  // namespace

std::optional<KnownAnswer> find_known_answer(const ModelSpec& model, const Tokenizer& tokenizer,
                                             bool is_rotated, const gguf::File& file) {
  constexpr Token kParis = 11751;
  constexpr Token kEndOfTurn = 248046;
  const bool has_shape = model.architecture == "qwen35" && model.layer_count() == 64 &&
                         model.width == 5120 && model.layers[0].feed_forward.width == 17408;
  const bool has_vocabulary = tokenizer.size() == 248320 && tokenizer.piece(kParis) == " Paris" &&
                              tokenizer.piece(kEndOfTurn) == "<|im_end|>";
  // Bonsai 2.5 is a retraining, whose files differ from Bonsai 2's only in these matrices' type.
  const gguf::Tensor* decay = file.find_tensor("blk.0.ssm_alpha.weight");
  if (!has_shape || !has_vocabulary || !is_rotated || !decay) return std::nullopt;
  KnownAnswer known{.text = "The capital of France is", .tokens = {760, 6511, 314, 9338, 369}};
  if (decay->type == WeightType::kBF16) {
    known.model = "Ternary Bonsai 2 27B";
    known.continuation = {kParis, 13, 198, 760};
    known.mean_nll = 2.95;
    known.nll_tolerance = 0.15;
    return known;
  }
  if (decay->type != WeightType::kF32) return std::nullopt;
  known.model = "Ternary Bonsai 2.5 27B";
  known.continuation = {kParis, 13, kEndOfTurn};
  return known;
}

Selftest::Selftest(std::unique_ptr<Runner> runner, const Tokenizer& tokenizer)
    : tokenizer_(tokenizer) {
  const RunnerLimits limits = runner->limits();
  if (limits.context < kContext) {
    fail("the checks need a context of {} tokens, and there are {}", kContext, limits.context);
  }
  auto recorder = std::make_unique<bench::StepRecorder>(std::move(runner), limits);
  recorder_ = recorder.get();
  engine_.emplace(std::move(recorder), EngineOptions{});
}

std::vector<Check> Selftest::check_consistency() {
  const GenerationRequest request{.prompt = sample_prompt(tokenizer_),
                                  .max_tokens = kGeneratedTokens,
                                  .top_logprobs = kMaxTopLogprobs,
                                  .reuse_cache = false};
  const GenerationUpdate alone = read_to_end(engine_->submit(request));
  const Check finite = check_finite(alone.tokens);
  if (finite.outcome == Outcome::kFailed) return {finite};
  return {finite, check_chunked(request, alone), check_cached(request, alone),
          check_batched(request, alone)};
}

// The tokens that were decoded one at a time are computed again, as the end of a prompt.
Check Selftest::check_chunked(const GenerationRequest& request, const GenerationUpdate& alone) {
  std::vector<Token> all = request.prompt;
  for (const SampledToken& sample : alone.tokens) all.push_back(sample.token);
  const GenerationUpdate scored = score(std::move(all), 0);
  return compare_bits("chunked", std::span(scored.prompt_scores).last(alone.tokens.size()),
                      alone.tokens, "in one chunk as token by token");
}

Check Selftest::check_cached(GenerationRequest request, const GenerationUpdate& alone) {
  request.reuse_cache = true;
  const GenerationUpdate warm = read_to_end(engine_->submit(std::move(request)));
  if (warm.stats.cached_tokens == 0) {
    return {"cached", Outcome::kSkipped, "the cache is too small to keep the prompt"};
  }
  return compare_bits("cached", warm.tokens, alone.tokens,
                      fmt::format("with {} tokens from the cache", warm.stats.cached_tokens));
}

Check Selftest::check_batched(const GenerationRequest& request, const GenerationUpdate& alone) {
  recorder_->take_steps();
  std::vector<Generation> generations;
  {
    const auto start_together = recorder_->hold();
    for (int i = 1; i <= kNeighbours; ++i) {
      generations.push_back(
          engine_->submit({.prompt = {request.prompt[i]}, .max_tokens = kContext}));
    }
    generations.push_back(engine_->submit(request));
  }
  const GenerationUpdate batched = read_to_end(std::move(generations.back()));
  int widest = 0;
  for (const bench::Step& step : recorder_->take_steps()) widest = std::max(widest, step.segments);
  if (widest <= kNeighbours) {
    return {"batched", Outcome::kSkipped, "the cache is too small for the batch"};
  }
  return compare_bits("batched", batched.tokens, alone.tokens,
                      fmt::format("beside {} other streams", kNeighbours));
}

std::vector<Check> Selftest::check_known_answer(const KnownAnswer& known) {
  const GenerationUpdate found = score(known.tokens, static_cast<int>(known.continuation.size()));
  return {compare_ids("known_tokens", tokenizer_.encode(known.text), known.tokens),
          compare_ids("known_continuation", ids_of(found.tokens), known.continuation),
          compare_likelihood(found.prompt_scores, known)};
}

std::vector<Check> Selftest::check_against(std::span<const PeerAnswer> answers) {
  const Check tokens = compare_tokenizers(answers, tokenizer_);
  if (tokens.outcome == Outcome::kPassed) return {tokens, compare_logprobs(answers)};
  return {tokens, {"peer_logprobs", Outcome::kSkipped, "they mean nothing if the ids differ"}};
}

Check Selftest::compare_logprobs(std::span<const PeerAnswer> answers) {
  Differences differences;
  for (const PeerAnswer& answer : answers) {
    GenerationUpdate ours = score(answer.tokens, 1);
    ours.prompt_scores.push_back(ours.tokens.at(0));
    for (const PeerAnswer::Prediction& theirs : answer.predictions) {
      differences.add(theirs.likeliest, ours.prompt_scores.at(theirs.length - 1));
    }
  }
  const double mean = differences.sum / differences.count;
  std::string detail = fmt::format("a mean difference of {:.3f} over {} positions; the limit is {}",
                                   mean, differences.positions, kPeerTolerance);
  if (differences.misses > 0) {
    detail += fmt::format("; at {}, the peer's likeliest token is not among ternd's {} likeliest",
                          differences.misses, kMaxTopLogprobs);
  }
  return verdict("peer_logprobs", mean <= kPeerTolerance && differences.misses == 0, detail);
}

GenerationUpdate Selftest::score(std::vector<Token> prompt, int max_tokens) {
  return read_to_end(engine_->submit({.prompt = std::move(prompt),
                                      .max_tokens = max_tokens,
                                      .top_logprobs = kMaxTopLogprobs,
                                      .score_prompt = true}));
}

}  // namespace ternd::selftest
