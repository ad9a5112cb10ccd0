#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/cache/page_accounts.h"
#include "engine/interface/picture.h"

namespace ternd {

// A span's rows as the projector gave them, or the last of them.
struct EncodedRows {
  // The rows from `first` to `end`, counted from the span's start.
  std::span<float> rows(int first, int end) {
    return std::span(values).subspan((first - first_row) * width, (end - first) * width);
  }

  std::vector<float> values;
  size_t width = 0;
  int first_row = 0;
};

// Keeps encoded rows for later requests of the same scope. A prefix hit ends at a page boundary,
// which often lies among the rows of a conversation's last picture, and the few rows after it
// should not cost a second encoding. When it is full, the account that holds the most for its
// weight has its oldest spans cut down to their last rows, and then loses them.
class EncodedRowCache {
 public:
  // With `joins_media`, only whole spans are of use.
  EncodedRowCache(int64_t bytes, bool joins_media) : bytes_(bytes), joins_media_(joins_media) {}

  // Returns null unless it has the span's rows from `first_row` on.
  std::shared_ptr<EncodedRows> find(const std::string& scope, const MediaSpan& span, int first_row);

  void add(const std::string& scope, const MediaSpan& span, std::shared_ptr<EncodedRows> rows,
           AccountId account, double weight);

 private:
  struct Entry {
    int64_t bytes() const;

    std::string scope;
    PictureDigest digest;
    std::shared_ptr<EncodedRows> rows;
    AccountId account = 0;
    double weight = 1;
  };

  std::list<Entry>::iterator locate(const std::string& scope, const MediaSpan& span);
  bool shrink();

  int64_t bytes_;
  bool joins_media_;
  std::list<Entry> entries_;  // the least recently used first
};

}  // namespace ternd
