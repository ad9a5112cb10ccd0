#pragma once

// The checks of `ternd selftest` that need a model: it must agree with itself however it is run,
// and with a published answer or another runtime. The checks of kernels are in kernels/checks.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/architectures/model_spec.h"
#include "engine/commands/bench/step_recorder.h"
#include "engine/engine.h"
#include "engine/tokenizer/tokenizer.h"
#include "kernels/checks/check.h"

namespace ternd::selftest {

// A context of this many tokens is enough for every check.
inline constexpr int kContext = 256;

using checks::Outcome;
using Check = checks::Result;

// What a model's reference runtime gives for one text, with no BOS and no template.
struct KnownAnswer {
  std::string model;
  std::string text;
  std::vector<Token> tokens;
  std::vector<Token> continuation;  // greedy
  std::optional<double> mean_nll;   // of the tokens after the first, in nats, if it is published
  double nll_tolerance = 0;
};

// Recognises a model by its shape, vocabulary, rotation and tensor types, since a file's name keys
// may say nothing.
std::optional<KnownAnswer> find_known_answer(const ModelSpec& model, const Tokenizer& tokenizer,
                                             bool is_rotated, const gguf::File& file);

// What another runtime makes of one text.
struct PeerAnswer {
  struct Prediction {
    int length = 0;                       // of the prefix that it follows
    std::vector<TokenLogprob> likeliest;  // first to last; never empty
  };

  std::string text;
  std::vector<Token> tokens;  // with BOS, if the model asks for it
  std::vector<Prediction> predictions;
};

// Runs checks on an Engine of its own. The tokenizer must outlive it.
class Selftest {
 public:
  // Throws an Error if the runner's context is less than kContext.
  Selftest(std::unique_ptr<Runner> runner, const Tokenizer& tokenizer);

  // Checks that results are finite, and the same bits however they are computed.
  std::vector<Check> check_consistency();

  std::vector<Check> check_known_answer(const KnownAnswer& known);
  std::vector<Check> check_against(std::span<const PeerAnswer> answers);

 private:
  Check check_chunked(const GenerationRequest& request, const GenerationUpdate& alone);
  Check check_cached(GenerationRequest request, const GenerationUpdate& alone);
  Check check_batched(const GenerationRequest& request, const GenerationUpdate& alone);
  Check compare_logprobs(std::span<const PeerAnswer> answers);

  // Generates a reply, with log-probabilities for the prompt too.
  GenerationUpdate score(std::vector<Token> prompt, int max_tokens);

  const Tokenizer& tokenizer_;
  bench::StepRecorder* recorder_ = nullptr;  // the engine owns it
  std::optional<Engine> engine_;
};

}  // namespace ternd::selftest
