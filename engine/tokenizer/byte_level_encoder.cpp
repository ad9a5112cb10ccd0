#include <array>

#include "engine/tokenizer/merge_table.h"
#include "engine/tokenizer/merger.h"
#include "engine/tokenizer/nfc.h"
#include "engine/tokenizer/split_rules.h"
#include "engine/tokenizer/text_encoder.h"
#include "engine/tokenizer/word_splitter.h"

namespace ternd::tokenizer {
namespace {

class ByteLevelEncoder final : public TextEncoder {
 public:
  ByteLevelEncoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        rule_(split_rule_of(metadata)),
        composes_(metadata.boolean(kComposesKey).value_or(rule_.composes)),
        splitter_(rule_.patterns),
        merges_(metadata, vocabulary) {
    for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
      byte_tokens_[byte] = vocabulary.find(std::string(1, static_cast<char>(byte)));
    }
  }

  void encode(std::string_view text, std::vector<Token>& tokens) const override {
    Scratch scratch;
    const std::string composed = composes_ ? to_nfc(text) : std::string();
    splitter_.split(composes_ ? composed : text, [&](std::string_view word) {
      for (size_t begin = 0; begin < word.size(); begin += kMaxWordBytes) {
        encode_word(word.substr(begin, kMaxWordBytes), scratch, tokens);
      }
    });
  }

  Framing default_framing() const override { return {rule_.adds_bos, rule_.adds_eos}; }
  bool adds_space_prefix() const override { return false; }

 private:
  struct Scratch {
    std::vector<Symbol> symbols;
    Merger merger;
  };

  void encode_word(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const {
    const Token whole = rule_.ignore_merges ? vocabulary_.find(word) : kNoToken;
    if (whole != kNoToken) return tokens.push_back(whole);
    scratch.symbols.clear();
    for (uint32_t i = 0; i < word.size(); ++i) {
      // SmolLM2 has no token for 21 rare bytes, and its own tokenizer drops them too.
      const Token token = byte_tokens_[static_cast<uint8_t>(word[i])];
      if (token != kNoToken) scratch.symbols.push_back({i, i + 1, token});
    }
    scratch.merger.merge(scratch.symbols, [&](const Symbol& left, const Symbol& right) {
      return merges_.find(left.token, right.token);
    });
    for (const Symbol& symbol : scratch.symbols) tokens.push_back(symbol.token);
  }

  const Vocabulary& vocabulary_;
  const SplitRule& rule_;
  bool composes_;
  WordSplitter splitter_;
  MergeTable merges_;
  std::array<Token, 256> byte_tokens_;
};

}  // namespace

std::unique_ptr<TextEncoder> make_byte_level_encoder(const gguf::Metadata& metadata,
                                                     const Vocabulary& vocabulary) {
  return std::make_unique<ByteLevelEncoder>(metadata, vocabulary);
}

}  // namespace ternd::tokenizer
