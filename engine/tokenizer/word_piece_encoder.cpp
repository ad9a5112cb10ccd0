#include <algorithm>

#include "engine/base/utf8.h"
#include "engine/tokenizer/characters.h"
#include "engine/tokenizer/nfc.h"
#include "engine/tokenizer/text_encoder.h"

namespace ternd::tokenizer {
namespace {

// The blocks that BERT takes for Chinese. It leaves out those that Unicode added later.
bool is_ideograph(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kBlocks[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  return code >= kBlocks[0].first && std::ranges::any_of(kBlocks, [&](const auto& block) {
           return code >= block.first && code <= block.second;
         });
}

bool is_dropped(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  const utf8proc_category_t category = category_of(code);
  return code == 0xFFFD || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_CO;
}

// ASCII's symbols, such as $ and +, count too.
bool is_punctuation(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return category >= UTF8PROC_CATEGORY_PC &&
         category <= (code < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO);
}

void append_lower_case(std::string& text, char32_t code) {
  append_utf8(text, utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
  if (code == U'İ') text += "\u0307";  // the only letter whose small form is two characters
}

// Skips the bytes that are not UTF-8.
template <typename Visit>
void for_each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const Character character = first_character(text);
    if (!character.bytes.empty()) visit(character);
    text.remove_prefix(std::max<size_t>(character.bytes.size(), 1));
  }
}

// The vocabulary has a space before each piece that starts a word, and no mark on the others.
class WordPieceEncoder final : public TextEncoder {
 public:
  WordPieceEncoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        // Older files do not say, but only a cased vocabulary has capitals.
        lowers_case_(metadata.boolean(kLowerCaseKey).value_or(vocabulary.find(" A") == kNoToken)),
        strips_accents_(metadata.boolean(kStripAccentsKey).value_or(lowers_case_)),
        parts_ideographs_(metadata.boolean(kPartIdeographsKey).value_or(true)),
        unknown_(vocabulary.required_unknown()) {}

  void encode(std::string_view text, std::vector<Token>& tokens) const override {
    std::string word = " ";
    const auto end_word = [&] {
      if (word.size() > 1) encode_word(word, tokens);
      word.resize(1);
    };
    for_each_character(normalised(text), [&](const Character& character) {
      if (character.code == ' ') return end_word();
      const bool stands_alone = is_punctuation(character.code);
      if (stands_alone) end_word();
      word += character.bytes;
      if (stands_alone) end_word();
    });
    end_word();
  }

  Framing default_framing() const override { return {.bos = true, .eos = true}; }
  bool adds_space_prefix() const override { return true; }

 private:
  std::string normalised(std::string_view text) const {
    std::string clean;
    for_each_character(text, [&](const Character& character) {
      if (is_dropped(character.code)) return;
      const bool is_parted = parts_ideographs_ && is_ideograph(character.code);
      if (is_parted) clean += ' ';
      clean += is_white_space(character.code) ? std::string_view(" ") : character.bytes;
      if (is_parted) clean += ' ';
    });
    if (strips_accents_) clean = to_nfd(clean);

    std::string result;
    for_each_character(clean, [&](const Character& character) {
      if (strips_accents_ && category_of(character.code) == UTF8PROC_CATEGORY_MN) return;
      if (lowers_case_) return append_lower_case(result, character.code);
      result += character.bytes;
    });
    return result;
  }

  // Takes the longest piece again and again. A word that this does not use up is unknown.
  void encode_word(std::string_view word, std::vector<Token>& tokens) const {
    if (utf8_length(word) - 1 > kMaxWordPieceCharacters) return tokens.push_back(unknown_);
    const size_t before = tokens.size();
    while (!word.empty()) {
      Token token = kNoToken;
      size_t length = std::min(word.size(), vocabulary_.longest_piece());
      for (; length > 0; --length) {
        if (length < word.size() && is_continuation_byte(word[length])) continue;
        token = vocabulary_.find(word.substr(0, length));
        if (token != kNoToken) break;
      }
      if (token == kNoToken) {
        tokens.resize(before);
        return tokens.push_back(unknown_);
      }
      tokens.push_back(token);
      word.remove_prefix(length);
    }
  }

  const Vocabulary& vocabulary_;
  bool lowers_case_;
  bool strips_accents_;
  bool parts_ideographs_;
  Token unknown_;
};

}  // namespace

std::unique_ptr<TextEncoder> make_word_piece_encoder(const gguf::Metadata& metadata,
                                                     const Vocabulary& vocabulary) {
  return std::make_unique<WordPieceEncoder>(metadata, vocabulary);
}

}  // namespace ternd::tokenizer
