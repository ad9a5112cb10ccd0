#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "engine/base/atomic_file.h"
#include "engine/base/mapped_file.h"
#include "engine/commands/perplexity/statistics.h"
#include "engine/commands/perplexity/windows.h"
#include "engine/gguf/file.h"

// A baseline is a file of the distributions that a model gave with an f16 cache. After a magic
// word and a BaselineKey, each scored row has a BaselineScore and 16 bits for each token.
namespace ternd::perplexity {

// Identifies the model and the text that a baseline was made from.
struct BaselineKey {
  // Reads all the weights, and leaves none in memory.
  static BaselineKey of(const gguf::File& model, int vocabulary, const Windows& windows);

  bool operator==(const BaselineKey&) const = default;

  uint64_t model_hash = 0;
  uint64_t text_hash = 0;
  int64_t window_length = 0;
  int64_t rows = 0;
  int64_t vocabulary = 0;
};

// A row's figures that are stored exactly, since its logits are rounded.
struct BaselineScore {
  float next_logprob = 0;
  Token likeliest = 0;
};

class BaselineWriter {
 public:
  // Throws an Error if the file cannot be made, or the disk has no room for all of it.
  BaselineWriter(const std::filesystem::path& path, const BaselineKey& key);

  void add(const Distribution& row, Token next);
  void commit() { file_.commit(); }

 private:
  AtomicFile file_;
  std::vector<uint16_t> codes_;
};

class BaselineReader {
 public:
  struct Row {
    BaselineScore score;
    Distribution distribution;  // valid until the next row is read
  };

  // Returns nothing if the file is absent, cut short, or a baseline of something else.
  // Throws an Error for a file that is no baseline, which must not be replaced by one.
  static std::optional<BaselineReader> open(const std::filesystem::path& path,
                                            const BaselineKey& key);

  Row next();

 private:
  BaselineReader(MappedFile file, int64_t vocabulary);

  MappedFile file_;
  size_t offset_;
  std::vector<uint16_t> codes_;
  std::vector<float> logits_;
};

}  // namespace ternd::perplexity
