#include "engine/grammar/dictated_text.h"

#include <algorithm>
#include <optional>
#include <string>

namespace ternd::grammar {
namespace {

constexpr std::string_view kWhiteSpace = " \n\t";
constexpr size_t kMostDictatedBytes = 256;
constexpr int64_t kMostDictatedWork = 20'000;
constexpr size_t kMostWeighedBytes = 24;     // a place that allows more of them is free text
constexpr size_t kSearchedBytes = 16 << 10;  // of the reply, for its habits
constexpr size_t kTokenizedContextBytes = 32;

bool is_white(char byte) { return kWhiteSpace.find(byte) != std::string_view::npos; }

bool is_quote(std::string_view text, size_t place) {
  if (text[place] != '"') return false;
  size_t backslashes = 0;
  while (backslashes < place && text[place - 1 - backslashes] == '\\') ++backslashes;
  return backslashes % 2 == 0;
}

// For JSON that ends with a colon, finds the colon before. For JSON that ends with a comma, finds
// the comma before in the same object or array, or else its opening bracket.
std::optional<size_t> find_earlier_mark(std::string_view json) {
  const char mark = json.back();
  bool is_in_string = false;
  int depth = 0;
  for (size_t place = json.size() - 1; place-- > 0;) {
    if (is_quote(json, place)) is_in_string = !is_in_string;
    if (is_in_string) continue;
    const char byte = json[place];
    if (byte == mark && depth == 0) return place;
    if (mark == ':') continue;
    if (byte == '}' || byte == ']') ++depth;
    if ((byte == '{' || byte == '[') && depth-- == 0) return place;
  }
  return std::nullopt;
}

// The white space that is likely still to come at the end of this text, if anything suggests it.
std::optional<std::string> usual_space(std::string_view text) {
  const std::string_view json = text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
  if (!json.ends_with(',') && !json.ends_with(':')) return std::nullopt;
  std::string_view usual = " ";
  if (const std::optional<size_t> mark = find_earlier_mark(json)) {
    const std::string_view rest = json.substr(*mark + 1);
    usual = rest.substr(0, rest.find_first_not_of(kWhiteSpace));
  }
  const std::string_view begun = text.substr(json.size());
  if (!usual.starts_with(begun)) return std::nullopt;
  return std::string(usual.substr(begun.size()));
}

// Follows a grammar byte by byte, for as long as it leaves no choice but that of white space.
class Dictation {
 public:
  Dictation(const Grammar& grammar, Matcher& matcher, std::span<const Reading> readings,
            std::string_view written)
      : grammar_(grammar),
        matcher_(matcher),
        work_limit_(matcher.work() + kMostDictatedWork),
        written_(written.substr(written.size() - std::min(written.size(), kSearchedBytes))) {
    const Matcher::Mark mark = matcher.mark();
    run_ = matcher.hold(readings.front());
    for (const Reading& reading : readings.subspan(1)) run_.end = matcher.hold(reading).end;
    while (text_.size() < kMostDictatedBytes && advance()) {
    }
    matcher.release(mark);
  }

  std::vector<DictatedToken> tokenize(const Tokenizer& tokenizer) const {
    if (text_.empty()) return {};
    // What comes before changes a text's tokens. If one of them would begin in what is already
    // written, the model has split the text otherwise, and a neutral start has to serve.
    const size_t context = std::min(written_.size(), kTokenizedContextBytes);
    for (const std::string_view start :
         {written_.substr(written_.size() - context), {"0"}, {"."}}) {
      std::vector<DictatedToken> tokens =
          last_tokens(tokenizer.encode(std::string(start) + text_), tokenizer);
      if (!tokens.empty()) return tokens;
    }
    return {};
  }

 private:
  bool advance() {
    std::string bytes = next_bytes();
    if (bytes.size() == 1) return take(bytes, false);
    if (std::ranges::none_of(bytes, is_white)) return false;
    const std::optional<std::string> space = usual_space(std::string(written_) + text_);
    if (!space) return false;
    if (!space->empty()) return take(*space, true);
    std::erase_if(bytes, is_white);
    return bytes.size() == 1 && take(bytes, true);
  }

  // Returns none if there are many, or if the text may end here.
  std::string next_bytes() {
    std::string bytes;
    for (const Reading& reading : matcher_[run_]) {
      if (reading.node == Reading::kFinished) return {};
      const Lexeme& lexeme = grammar_[reading.node].lexeme;
      matcher_.charge(std::ssize(lexeme.automaton->edges(reading.state)));
      if (lexeme.may_stop || matcher_.work() > work_limit_) return {};
      for (const Automaton::Edge& edge : lexeme.automaton->edges(reading.state)) {
        for (int value = edge.first; value <= edge.last; ++value) {
          const auto byte = static_cast<char>(value);
          if (bytes.find(byte) == std::string::npos) bytes += byte;
          if (bytes.size() > kMostWeighedBytes) return {};
        }
      }
    }
    return bytes;
  }

  bool take(std::string_view bytes, bool is_chosen) {
    if (text_.size() + bytes.size() > kMostDictatedBytes) return false;
    run_ = matcher_.step(run_, bytes);
    if (run_.empty()) return false;
    text_ += bytes;
    is_chosen_.resize(text_.size(), is_chosen);
    return true;
  }

  // Those that spell just the dictated text, if there are such.
  std::vector<DictatedToken> last_tokens(std::vector<Token> all, const Tokenizer& tokenizer) const {
    std::vector<DictatedToken> tokens;
    for (std::string_view rest = text_; !rest.empty(); all.pop_back()) {
      if (all.empty() || !rest.ends_with(tokenizer.piece(all.back()))) return {};
      const auto end = is_chosen_.begin() + std::ssize(rest);
      rest.remove_suffix(tokenizer.piece(all.back()).size());
      tokens.push_back(
          {all.back(), std::count(is_chosen_.begin() + std::ssize(rest), end, true) > 0});
    }
    std::ranges::reverse(tokens);
    return tokens;
  }

  const Grammar& grammar_;
  Matcher& matcher_;
  int64_t work_limit_;
  std::string_view written_;
  Matcher::Run run_;
  std::string text_;
  std::vector<bool> is_chosen_;  // for each byte of the text, whether others could have come there
};

}  // namespace

std::vector<DictatedToken> find_dictated(const Grammar& grammar, Matcher& matcher,
                                         std::span<const Reading> readings,
                                         std::string_view written, const Tokenizer& tokenizer) {
  if (readings.empty()) return {};
  return Dictation(grammar, matcher, readings, written).tokenize(tokenizer);
}

}  // namespace ternd::grammar
