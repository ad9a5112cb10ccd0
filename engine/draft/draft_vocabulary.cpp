#include "engine/draft/draft_vocabulary.h"

#include <algorithm>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/tokenizer/vocabulary.h"

namespace ternd {
namespace {

class TokenSpellings {
 public:
  TokenSpellings(const gguf::Metadata& metadata, std::string_view owner)
      : spellings_(metadata.strings("tokenizer.ggml.tokens")),
        types_(metadata.integers("tokenizer.ggml.token_type").value_or(std::vector<int64_t>())) {
    if (spellings_ == nullptr) fail("the {} has no vocabulary to compare", owner);
  }

  size_t size() const { return spellings_->size(); }
  const std::string* find(size_t id) const { return id < size() ? &(*spellings_)[id] : nullptr; }
  std::string describe(size_t id) const { return id < size() ? quote(*find(id)) : "absent"; }

  // Older converters mark padding by its spelling alone.
  bool is_padding(size_t id) const {
    constexpr auto kUnused = static_cast<int64_t>(tokenizer::TokenType::kUnused);
    if (id >= size()) return false;
    return (id < types_.size() && types_[id] == kUnused) || *find(id) == fmt::format("[PAD{}]", id);
  }

 private:
  const std::vector<std::string>* spellings_;
  std::vector<int64_t> types_;
};

}  // namespace

void check_same_vocabulary(const gguf::Metadata& target, const gguf::Metadata& draft) {
  const TokenSpellings ours(target, "model");
  const TokenSpellings theirs(draft, "draft");
  for (size_t id = 0; id < std::max(ours.size(), theirs.size()); ++id) {
    const bool is_same = ours.find(id) && theirs.find(id) && *ours.find(id) == *theirs.find(id);
    if (is_same || ours.is_padding(id) || theirs.is_padding(id)) continue;
    fail("the draft has another vocabulary: token {} is {} in the model and {} in the draft", id,
         ours.describe(id), theirs.describe(id));
  }
}

}  // namespace ternd
