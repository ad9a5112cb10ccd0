#include "tests/support/dflash_runs.h"

#include <gtest/gtest.h>

#include <boost/json/parse.hpp>
#include <boost/json/value_to.hpp>
#include <cmath>

#include "tests/support/tiny_dflash.h"

namespace ternd::test {

std::vector<DflashCase> dflash_cases() {
  const auto fixture = boost::json::parse(read_file(fixture_path("parity/dflash.json")));
  std::vector<DflashCase> cases;
  for (const boost::json::value& entry : fixture.as_array()) {
    cases.push_back({.target = std::string(entry.at("target").as_string()),
                     .variant = std::string(entry.at("variant").as_string()),
                     .mistake = std::string(entry.at("mistake").as_string()),
                     .has_picture = entry.at("has_picture").as_bool(),
                     .crc32 = entry.at("crc32").to_number<uint32_t>(),
                     .anchors = boost::json::value_to<std::vector<int>>(entry.at("anchors"))});
    for (const boost::json::value& block : entry.at("blocks").as_array()) {
      std::vector<DflashCase::Guess>& guesses = cases.back().blocks.emplace_back();
      for (const boost::json::value& guess : block.as_array()) {
        guesses.push_back({guess.at(0).to_number<Token>(), guess.at(1).to_number<double>(),
                           guess.at(2).to_number<double>()});
      }
    }
  }
  return cases;
}

std::vector<std::vector<DraftToken>> guess_blocks(const DflashCase& subject,
                                                  std::vector<OpenDevice> devices) {
  constexpr int kStepTokens = 200;
  const TinyFile target("qwen35", "F32", subject.target);
  const TinyDflash dflash("F32", subject.variant);
  EXPECT_EQ(file_crc32(target.path()) ^ file_crc32(dflash.path()), subject.crc32)
      << "remake the fixture";
  const int length = round_up(subject.anchors.back() + 1, kPageTokens);
  const LoadedModel model = load_model(
      target.file(), {.devices = std::move(devices),
                      .memory = {.context = length, .cache_tokens = length, .slots = 1},
                      .speculation = {.kind = DraftKind::kDflash, .file = &dflash.file()},
                      .rehearse = false});
  cut_every_step(model);
  Runner& runner = *model.runner;
  const LonePages pages(runner.limits(), length);
  const std::vector<Token> prompt = parity_prompt(length);
  // Its rows are left as its tokens' embeddings, so it changes only the positions.
  const MediaSpan picture{.first = 5, .rows = 24, .columns = 6};
  const std::vector<SampleRequest> samples(3, {.top_logprobs = 0});
  const auto segment = [&](Position first, std::span<const Token> tokens, int sampled) {
    Segment rows = pages.segment(first, tokens);
    rows.samples = std::span(samples).first(sampled);
    rows.media = {&picture, subject.has_picture ? size_t{1} : 0};
    return rows;
  };

  std::vector<std::vector<DraftToken>> blocks;
  Position computed = 0;
  for (const int anchor : subject.anchors) {
    while (computed < anchor - 1) {
      const int count = std::min(kStepTokens, anchor - 1 - computed);
      const StepPlan step{
          .segments = {segment(computed, std::span(prompt).subspan(computed, count), 0)}};
      runner.submit(step);
      runner.collect();
      computed += count;
    }
    const Token rows[] = {prompt[computed], 'x', 'y'};
    StepPlan step{.segments = {segment(computed++, rows, 3)}};
    step.segments[0].drafts = 2;
    runner.submit(step);
    runner.collect();
    runner.accept(std::vector{1});

    const DraftPlan pass{.segments = {{.rows = segment(anchor, {&prompt[anchor], 1}, 1),
                                       .block_rows = kPageTokens - anchor % kPageTokens}}};
    runner.drafter()->submit(pass);
    const std::span<const DraftToken> guesses = runner.drafter()->collect();
    blocks.emplace_back(guesses.begin(), guesses.end());
  }
  return blocks;
}

double dflash_error(const std::vector<std::vector<DraftToken>>& blocks,
                    const DflashCase& expected) {
  constexpr double kNearTie = 0.03;
  double error = 0;
  int count = 0;
  for (size_t i = 0; i < expected.blocks.size(); ++i) {
    for (size_t row = 0; row < expected.blocks[i].size(); ++row, ++count) {
      const auto& [token, probability, lead] = expected.blocks[i][row];
      if (lead < kNearTie) break;
      const DraftToken& got = blocks.at(i).at(row);
      error += got.token == token ? std::abs(got.probability - probability) : 1;
    }
  }
  EXPECT_GE(count, 8) << expected.variant;
  return error / count;
}

GenerationRequest easily_guessed(int prompt_length, int max_tokens, uint32_t seed) {
  GenerationRequest request = greedy(prompt_length, max_tokens, seed);
  request.sampling = {.logit_bias = {{11, 1000.0F}, {48, 1000.0F}}, .seed = seed};
  if (seed % 2 == 0) return request;
  request.sampling.temperature = 12;
  request.sampling.logit_bias.insert(request.sampling.logit_bias.end(),
                                     {{85, 1000.0F}, {122, 1000.0F}});
  return request;
}

}  // namespace ternd::test
