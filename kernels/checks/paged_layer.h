#pragma once

#include <optional>
#include <vector>

#include "kernels/checks/tools.h"

namespace ternd::checks {

struct LayerShape {
  KvLayout layout;
  int group = 1;
  RopePairs pairs;
  bool has_norms = true;
  float query_magnitude = 1;
  float key_magnitude = 1;
  float value_magnitude = 1;
  int64_t unused_bytes = 0;  // at the start of the pool
  int window = 0;
  bool has_window_pages = false;  // and with them several lead pages
  bool sees_joined_rows = false;
  bool has_sinks = false;
  bool has_value_norm = false;
  bool is_shared = false;  // its queries come after another layer has stored its own keys
};

// Rows of one sequence. Their heads follow from the sequence, the position and the draft alone.
struct RowRange {
  int sequence = 0;
  Position first = 0;
  int rows = 0;
  int draft = 0;         // other than 0 for tokens that will be rejected
  int first_joined = 0;  // counted from `first`
  int joined_rows = 0;
};

// The second attention layer of a made-up model, with a cache whose pages are scattered and start
// as NaN. Its channels differ in magnitude, most keys have a bias, and a turbo cache knows both.
class PagedLayer {
 public:
  // Sequence s may grow to lengths[s] tokens.
  PagedLayer(Backend& backend, const LayerShape& shape, const std::vector<int>& lengths);

  // Stretches the first `tokens` of sequence 0, which are whole pages, to `length` tokens by
  // repeating each page but the first. The rest of the sequence follows them.
  void stretch(int tokens, int length);

  void store(const std::vector<RowRange>& step);
  Values attend(const std::vector<RowRange>& step, const Values& gates = {});

  // What `attend` would give with no rounding at all.
  Values attend_exactly(const RowRange& range) const;

  int query_width() const { return shape_.group * key_width(); }

 private:
  struct Sequence {
    std::vector<PageId> pages;
    std::vector<PageId> precise_pages;
  };

  struct Heads {
    Values queries;
    Values keys;
    Values values;
    Values angles;
  };

  // In plain memory, for `attend_exactly`.
  struct Weights {
    Values query_norm;
    Values key_norm;
    Values value_norm;
    Values sinks;
  };

  int key_width() const { return shape_.layout.heads * shape_.layout.head_size; }
  void make_pool(const std::vector<int>& lengths);
  void make_constants();
  void make_bias_angles(int context);
  void append_row(const RowRange& range, Position position, Heads& heads) const;
  void add_to_batch(const RowRange& range, Batch& batch) const;
  AttentionInput upload_heads(const Heads& heads) const;
  Rows start(const std::vector<RowRange>& step);

  Backend& backend_;
  LayerShape shape_;
  KvLayer cache_;
  Weights weights_;
  Values wrapped_;  // zeros for where offsets of 32 bits would put far pages
  std::vector<Sequence> sequences_;
  Values frequencies_;
  Values means_;
  Values key_scales_;
  Values value_scales_;
  std::optional<Norm> query_norm_;
  std::optional<Norm> key_norm_;
  std::optional<Norm> value_norm_;
  Batch batch_;
};

}  // namespace ternd::checks
