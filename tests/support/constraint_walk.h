#pragma once

#include <gtest/gtest.h>

#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/interface/constraint.h"
#include "engine/tokenizer/tokenizer.h"

namespace ternd::test {

// The tiny vocabulary, then `tags` as control tokens, then 1,500 tokens that are seeded jumbles of
// letters, JSON's punctuation and parts of tags and characters.
Tokenizer jumbled_tokenizer(const std::vector<std::string>& tags = {});

// An empty mask has all tokens.
std::vector<Token> tokens_in(std::span<const uint64_t> mask, const Tokenizer& tokenizer);

// Gives the cursor one token for each byte, and says whether it took them all.
bool feed_bytes(ConstraintCursor& cursor, std::string_view text);

// Whether the text may be a whole reply.
bool accepts(const Constraint& constraint, const Tokenizer& tokenizer, std::string_view text);

// The tokens of a reply that draws evenly from each mask, less its end token. A test fails if it
// does not end.
std::vector<Token> random_reply(const Constraint& constraint, const Tokenizer& tokenizer,
                                std::mt19937& random);

// Compares the cursor's mask with trying every token and taking it back.
testing::AssertionResult mask_matches_trials(ConstraintCursor& cursor, const Tokenizer& tokenizer);

}  // namespace ternd::test
