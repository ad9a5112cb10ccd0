#pragma once

#include <string>
#include <vector>

#include "tests/support/generations.h"
#include "tests/support/lone_sequence.h"

// What the tests of DFlash on the CPU and on other devices share.
namespace ternd::test {

// An entry of the fixture that tests/tools/make_dflash_fixture.py makes.
struct DflashCase {
  struct Guess {
    Token token = 0;
    double probability = 0;
    double lead = 0;  // of its score over the next best
  };

  std::string target;
  std::string variant;
  std::string mistake;  // if not empty, the guesses are those of an implementation that makes it
  bool has_picture = false;
  uint32_t crc32 = 0;
  std::vector<int> anchors;
  std::vector<std::vector<Guess>> blocks;  // one for each anchor
};

std::vector<DflashCase> dflash_cases();

// The drafter's blocks at the case's anchors. The target reaches each by a step with wrong drafts.
std::vector<std::vector<DraftToken>> guess_blocks(const DflashCase& subject,
                                                  std::vector<OpenDevice> devices);

// The mean difference between the probabilities of the guesses, where another token counts as 1.
// A block counts only up to its first near tie.
double dflash_error(const std::vector<std::vector<DraftToken>>& blocks, const DflashCase& expected);

// A request for which a drafter of random weights is often right. With an even seed it is greedy,
// and has two tokens to choose from. With an odd one, it has four, and the noise mostly decides.
GenerationRequest easily_guessed(int prompt_length, int max_tokens, uint32_t seed);

}  // namespace ternd::test
