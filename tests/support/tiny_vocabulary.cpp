#include "tests/support/tiny_vocabulary.h"

#include <algorithm>

#include "kernels/check.h"

namespace ternd::test {
namespace {

constexpr std::string_view kWords[] = {" the",      " and",   " is",  "Hello", " world", "user",
                                       "assistant", "system", "\n\n", "é",     " café",  " привет",
                                       "日本語",    "😀",      "—",    "€"};
constexpr std::string_view kControlTokens[] = {"<|endoftext|>", "<|im_start|>", "<|im_end|>"};
constexpr int32_t kNormalType = 1;
constexpr int32_t kControlType = 3;
constexpr int32_t kUnusedType = 5;

constexpr char kChatMl[] =
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

// GPT-2's spelling of each byte: itself if it is visible, or else the next letter from U+0100 on.
std::vector<std::string> byte_tokens() {
  std::vector<std::string> tokens;
  int next_substitute = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    const int code = visible ? byte : next_substitute++;
    tokens.push_back(code < 0x80 ? std::string{static_cast<char>(code)}
                                 : std::string{static_cast<char>(0xc0 | code >> 6),
                                               static_cast<char>(0x80 | (code & 0x3f))});
  }
  return tokens;
}

struct Vocabulary {
  std::vector<std::string> tokens = byte_tokens();
  std::vector<std::string> merges;

  // Every prefix becomes a token, so some end in the middle of a character.
  void add_word(std::string_view word) {
    std::string prefix = tokens[static_cast<uint8_t>(word[0])];
    for (const char byte : word.substr(1)) {
      const std::string next = tokens[static_cast<uint8_t>(byte)];
      if (std::find(tokens.begin(), tokens.end(), prefix + next) == tokens.end()) {
        merges.push_back(prefix + " " + next);
        tokens.push_back(prefix + next);
      }
      prefix += next;
    }
  }
};

}  // namespace

void add_tiny_vocabulary(gguf::Metadata& metadata, int size, int padding) {
  TERND_CHECK(size >= 400 && size <= 1000);
  const auto first_control = static_cast<uint32_t>(size - std::size(kControlTokens));
  Vocabulary vocabulary;
  for (const std::string_view word : kWords) vocabulary.add_word(word);
  for (const char first : std::string_view(" etaoinshrdlcumwfgypbvkjxqz")) {
    for (char second = 'a'; second <= 'z' && vocabulary.tokens.size() < first_control; ++second) {
      vocabulary.add_word(std::string{first, second});
    }
  }
  for (const std::string_view token : kControlTokens) vocabulary.tokens.emplace_back(token);
  TERND_CHECK(std::ssize(vocabulary.tokens) == size);
  std::vector<int32_t> types(first_control, kNormalType);
  types.resize(size, kControlType);
  types.resize(size + padding, kUnusedType);
  for (int id = size; id < size + padding; ++id) {
    vocabulary.tokens.push_back("[PAD" + std::to_string(id) + "]");
  }

  metadata.set("tokenizer.ggml.model", std::string("gpt2"));
  metadata.set("tokenizer.ggml.pre", std::string("qwen2"));
  metadata.set("tokenizer.ggml.tokens", std::move(vocabulary.tokens));
  metadata.set("tokenizer.ggml.token_type", std::move(types));
  metadata.set("tokenizer.ggml.merges", std::move(vocabulary.merges));
  metadata.set("tokenizer.ggml.bos_token_id", first_control);
  metadata.set("tokenizer.ggml.eos_token_id", first_control + 2);
  metadata.set("tokenizer.ggml.add_bos_token", false);
  metadata.set("tokenizer.chat_template", std::string(kChatMl));
}

void add_tiny_word_pieces(gguf::Metadata& metadata) {
  std::vector<std::string> tokens{"[PAD]", "[UNK]", "[CLS]", "[SEP]"};
  std::vector<int32_t> types(tokens.size(), kControlType);
  for (const std::string start : {"▁", ""}) {
    for (char letter = '!'; letter <= '~'; ++letter) {
      if (letter < 'A' || letter > 'Z') tokens.push_back(start + letter);
    }
  }
  TERND_CHECK(tokens.size() == kTinyWordPieces);
  types.resize(tokens.size(), kNormalType);
  metadata.set("tokenizer.ggml.model", std::string("bert"));
  metadata.set("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set("tokenizer.ggml.token_type", std::move(types));
  metadata.set("tokenizer.ggml.token_type_count", uint32_t{2});
  metadata.set("tokenizer.ggml.padding_token_id", uint32_t{0});
  metadata.set("tokenizer.ggml.unknown_token_id", uint32_t{1});
  metadata.set("tokenizer.ggml.bos_token_id", uint32_t{2});
  metadata.set("tokenizer.ggml.seperator_token_id", uint32_t{3});
}

}  // namespace ternd::test
