#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/architectures/model_spec.h"
#include "engine/interface/request.h"
#include "engine/tokenizer/tokenizer.h"

namespace ternd {

struct FramedInput {
  EmbeddingInput input;      // cut to the limit
  int64_t whole_tokens = 0;  // before the cut
};

// Turns texts into the inputs of an embedder or a ranker, with the special tokens that the model
// was trained with. A text never becomes a control token. Safe to use from many threads.
class InputFramer {
 public:
  // A ranker's query, which is tokenized once for all of its documents.
  struct Query {
    std::vector<Token> tokens;
    std::string text;  // for a template; of no more tokens than the limit
  };

  // `limit` is the longest input, in tokens. Throws an Error if the special tokens leave no room
  // for text, or if a causal ranker has no usable template.
  InputFramer(const ModelSpec& model, const gguf::Metadata& metadata, Tokenizer tokenizer,
              int limit);

  FramedInput frame(std::string_view text) const;

  // Nothing is added to ids. A cut keeps the closing special token, if they end with it.
  FramedInput frame(std::span<const Token> ids) const;

  Query query(std::string_view text) const;

  // A cut takes from the end of the longer text, until both are equally long.
  FramedInput frame(const Query& query, std::string_view document) const;

 private:
  std::vector<Token> encode_plainly(std::string_view text) const;
  std::vector<Token> add_special_tokens(std::span<const Token> text) const;
  std::vector<Token> fill_template(std::string_view query, std::string_view document) const;
  FramedInput frame_by_template(const Query& query, std::string_view document) const;
  void read_template(const gguf::Metadata& metadata);

  Tokenizer tokenizer_;
  int limit_;
  int room_ = 0;                // what the special tokens or the template leave of the limit
  std::vector<Token> closing_;  // replaces the tokenizer's own special tokens, if not empty
  // A causal ranker's prompt: before the query, between it and the document, and after that.
  std::vector<std::string> template_;
  int template_end_tokens_ = 0;
};

}  // namespace ternd
