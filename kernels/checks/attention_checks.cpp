#include <algorithm>
#include <cmath>
#include <string>

#include "kernels/checks/check.h"
#include "kernels/checks/paged_layer.h"
#include "kernels/reference/turbo_codec.h"

namespace ternd::checks {
namespace {

using enum CacheType;

// A score that moves by its last bit may round its weight to the next half.
constexpr float kRoundingTolerance = 2e-3F;

struct CachePair {
  CacheType keys;
  CacheType values;
  Depth depth;

  std::string name() const {
    const std::string of_keys(cache_type_name(keys));
    return keys == values ? of_keys : of_keys + "_" + std::string(cache_type_name(values));
  }

  // A little over a quarter of each head is left to RoPE, in either arrangement.
  LayerShape shape(int heads, int head_size, int group) const {
    return {{heads, head_size, keys, values}, group, {head_size / 8 + 1, group % 2 == 1}};
  }
};

constexpr CachePair kPlainPair{kF16, kF16, Depth::kQuick};
constexpr CachePair kTurboPair{kTurbo3, kTurbo3, Depth::kQuick};
constexpr CachePair kCachePairs[] = {kPlainPair,
                                     {kQ8_0, kQ8_0, Depth::kQuick},
                                     kTurboPair,
                                     {kTurbo4, kTurbo4, Depth::kThorough},
                                     {kTurbo2, kTurbo2, Depth::kThorough},
                                     {kQ8_0, kTurbo4, Depth::kThorough},
                                     {kQ8_0, kTurbo3, Depth::kThorough},
                                     {kQ8_0, kTurbo2, Depth::kThorough}};

double relative_error(std::span<const float> got, std::span<const float> wanted) {
  double error = 0;
  double energy = 0;
  for (size_t k = 0; k < wanted.size(); ++k) {
    error += std::pow(double{got[k]} - wanted[k], 2);
    energy += std::pow(double{wanted[k]}, 2);
  }
  return error == 0 ? 0 : std::sqrt(error / energy);
}

// The scalar kernels round a turbo cache's queries and weights to 8 bits. That leaves single values
// far apart, so the row as a whole has a closer bound.
void expect_row_close(const std::string& what, std::span<const float> got,
                      std::span<const float> wanted, bool is_turbo) {
  expect_close(what, got, wanted, is_turbo ? 0.2F : 0.01F);
  const double error = relative_error(got, wanted);
  expect(error <= (is_turbo ? 0.04 : 0.003),
         what + ": the error is " + std::to_string(error) + " of its length");
}

// Compares row by row, since the outputs shrink as the context grows.
void expect_rows_like_reference(const std::string& what, Backend& device, const LayerShape& shape,
                                const std::function<Values(Backend& backend)>& compute) {
  const Values got = compute(device);
  const Values wanted = compute(*make_reference());
  const size_t width = size_t{1} * shape.group * shape.layout.heads * shape.layout.head_size;
  for (size_t first = 0; first < wanted.size(); first += width) {
    expect_row_close(what + ", row " + std::to_string(first / width),
                     std::span(got).subspan(first, width), std::span(wanted).subspan(first, width),
                     shape.layout.is_turbo());
  }
}

// Two rows on each side of a page's end.
void check_page_end(Backend& device, const LayerShape& shape) {
  const std::string what = "attention at head size " + std::to_string(shape.layout.head_size);
  expect_rows_like_reference(what, device, shape, [&](Backend& backend) {
    PagedLayer layer(backend, shape, {kPageTokens + 2});
    layer.store({{0, 0, kPageTokens - 2}});
    return layer.attend({{0, kPageTokens - 2, 4}});
  });
}

// A new prompt, a decoding row, and chunks that leave their page, one of them past its sinks.
void check_ragged_step(Backend& device, const LayerShape& shape) {
  expect_rows_like_reference("a ragged step", device, shape, [&](Backend& backend) {
    PagedLayer layer(backend, shape, {19, 330, 259, 67});
    layer.store({{1, 0, 329}, {2, 0, 250}, {3, 0, 61}});
    return layer.attend({{0, 0, 19}, {1, 329, 1}, {2, 250, 9}, {3, 61, 6}});
  });
}

void check_gates(Backend& device, const LayerShape& shape) {
  PagedLayer layer(device, shape, {3});
  Values gates = random_values(3 * layer.query_width(), 2, 8);
  gates[0] = 200;
  gates[1] = -200;
  Values wanted = layer.attend({{0, 0, 3}});
  for (size_t i = 0; i < wanted.size(); ++i) wanted[i] /= 1 + std::exp(-gates[i]);
  expect_close("gated attention", layer.attend({{0, 0, 3}}, gates), wanted, 2e-6F);
}

void check_head_sizes(Backend& device, const CachePair& pair, const std::vector<int>& sizes) {
  for (const int size : sizes) {
    if (is_turbo(pair.values) && !turbo::HeadRotation::exists(size)) continue;
    LayerShape shape = pair.shape(1, size, 1 + size / kHeadSizeMultiple % 3);
    if (size % 64 == 0) shape.pairs.count = size / 2;
    if (size == 48) shape.pairs.count = 0;
    check_page_end(device, shape);
  }
}

void check_extremes(Backend& device, const CachePair& pair) {
  struct Magnitudes {
    const char* name;
    float queries, keys, values;
  };
  // Keys and values of 1e5 are beyond f16, and so are such queries at either end.
  for (const Magnitudes& magnitudes : {Magnitudes{"huge keys and values", 1e-5F, 1e5F, 1e5F},
                                       {"huge queries", 1e6F, 1e-6F, 1e-2F},
                                       {"tiny queries", 1e-30F, 1, 1},
                                       {"zero queries", 0, 1, 1},
                                       {"zero keys and values", 1, 0, 0}}) {
    LayerShape shape = pair.shape(1, 32, 2);
    shape.has_norms = false;
    shape.query_magnitude = magnitudes.queries;
    shape.key_magnitude = magnitudes.keys;
    shape.value_magnitude = magnitudes.values;
    expect_rows_like_reference(magnitudes.name, device, shape, [&](Backend& backend) {
      PagedLayer layer(backend, shape, {80});
      layer.store({{0, 0, 77}});
      return layer.attend({{0, 77, 3}});
    });
  }
}

// Rows [first, end) of sequence 0 in chunks, each after a neighbour's rows if `is_crowded`.
Values attend_in_chunks(Backend& device, const LayerShape& shape, Position first, Position end,
                        int chunk, bool is_crowded) {
  PagedLayer layer(device, shape, {end, 3 * (end - first)});
  if (first > 0) layer.store({{0, 0, first}});
  Values all;
  for (Position neighbour = 0; first < end; first += chunk, neighbour += 3) {
    std::vector<RowRange> step{{0, first, std::min(chunk, end - first)}};
    if (is_crowded) step.insert(step.begin(), {1, neighbour, 3});
    const Values output = layer.attend(step);
    all.insert(all.end(), output.end() - ptrdiff_t{step.back().rows} * layer.query_width(),
               output.end());
  }
  return all;
}

void check_chunking(Backend& device, const LayerShape& shape, Position first, Position end,
                    const std::vector<int>& chunks) {
  const Values whole = attend_in_chunks(device, shape, first, end, end - first, false);
  RoundingComparison comparison(kRoundingTolerance);
  for (const int chunk : chunks) {
    comparison.compare("attention in chunks of " + std::to_string(chunk),
                       attend_in_chunks(device, shape, first, end, chunk, chunk > 1), whole);
  }
  comparison.finish();
}

// Scores in the thousands leave most weights, and most tiles, at nothing.
void check_peaked_scores(Backend& device, const CachePair& pair) {
  LayerShape shape = pair.shape(1, 16, 3);
  shape.has_norms = false;
  shape.query_magnitude = 3000;
  check_chunking(device, shape, 510, 516, {1});
}

void check_rejected_drafts(Backend& device, const LayerShape& shape) {
  const auto attend = [&](bool has_drafts) {
    PagedLayer layer(device, shape, {130});
    layer.store({{0, 0, 10}});
    if (has_drafts) layer.store({{0, 10, 20, 1}});
    layer.store({{0, 10, 90}});
    if (has_drafts) layer.store({{0, 100, 28, 1}});
    Values all = layer.attend({{0, 100, 2}});
    layer.store({{0, 102, 27}});
    const Values later = layer.attend({{0, 129, 1}});
    all.insert(all.end(), later.begin(), later.end());
    return all;
  };
  expect_same_bits("attention after rejected drafts", attend(true), attend(false));
}

// The last row of `context`, alone and as the end of longer chunks, which a device cuts into spans
// of other lengths. A chunk is within a page, or is whole pages.
void check_depth(Backend& device, const LayerShape& shape, int context,
                 const std::vector<int>& chunks) {
  constexpr int kStored = 5 * kPageTokens;
  const int last_rows = round_up(chunks.back(), kPageTokens);
  RoundingComparison comparison(kRoundingTolerance);
  expect_rows_like_reference("deep attention", device, shape, [&](Backend& backend) {
    PagedLayer layer(backend, shape, {kStored + last_rows});
    layer.store({{0, 0, kStored}});
    layer.stretch(kStored, context - last_rows);
    layer.store({{0, context - last_rows, last_rows}});
    Values alone = layer.attend({{0, context - 1, 1}});
    if (&backend != &device) return alone;
    for (const int rows : chunks) {
      const Values chunk = layer.attend({{0, context - rows, rows}});
      comparison.compare("deep attention in a chunk of " + std::to_string(rows),
                         std::span(chunk).last(alone.size()), alone);
    }
    return alone;
  });
  comparison.finish();
}

void check_far_pages(Backend& device, const LayerShape& shape) {
  LayerShape far = shape;
  far.unused_bytes = kFarBytes;
  expect_same_bits("pages beyond 4 GiB", attend_in_chunks(device, far, 120, 135, 15, false),
                   attend_in_chunks(device, shape, 120, 135, 15, false));
}

// The scalar kernels share the CPU's code for which keys a row sees, so rules are also compared
// with the formula. The last range of the step is that of sequence 0.
void check_rule(Backend& device, const LayerShape& shape, const std::vector<RowRange>& step) {
  std::vector<int> lengths(step.size());
  std::vector<RowRange> earlier;
  for (const RowRange& range : step) {
    lengths[range.sequence] = range.first + range.rows;
    if (range.first > 0) earlier.push_back({range.sequence, 0, range.first});
  }
  expect_rows_like_reference("attention by a rule", device, shape, [&](Backend& backend) {
    PagedLayer layer(backend, shape, lengths);
    if (!earlier.empty()) layer.store(earlier);
    Values outputs = layer.attend(step);
    if (&backend != &device) return outputs;
    const Values exact = layer.attend_exactly(step.back());
    const double error = relative_error(std::span(outputs).last(exact.size()), exact);
    const int bits = code_bits(shape.layout.value_type);
    expect(error <= (bits == 16  ? 0.003
                     : bits == 8 ? 0.03
                                 : 0.4),
           "attention by a rule differs from the formula by " + std::to_string(error));
    return outputs;
  });
}

// Joined rows alone, and within a longer run that has a neighbour.
void check_joined_bits(Backend& device, const LayerShape& shape) {
  constexpr int kJoined = 80;
  PagedLayer alone(device, shape, {140});
  alone.store({{0, 0, 55}});
  const Values wanted = alone.attend({{0, 55, kJoined, 0, 0, kJoined}});
  PagedLayer within(device, shape, {140, 3});
  within.store({{0, 0, 50}});
  const Values got = within.attend({{1, 0, 3}, {0, 50, 90, 0, 5, kJoined}});
  RoundingComparison comparison(kRoundingTolerance);
  comparison.compare("joined rows in a longer run",
                     std::span(got).subspan((3 + 5) * alone.query_width(), wanted.size()), wanted);
  comparison.finish();
}

class AttentionChecks {
 public:
  explicit AttentionChecks(std::vector<Check>& checks, const CachePair& pair)
      : checks_(checks), pair_(pair) {}

  // These checks run for every pair of types.
  void add_common() {
    const CachePair pair = pair_;
    std::vector<int> sizes;
    for (int size = kHeadSizeMultiple; size <= kMaxOrdinaryHeadSize; size += kHeadSizeMultiple) {
      sizes.push_back(size);
    }
    add("page_end", pair.depth == Depth::kQuick ? Depth::kStartUp : pair.depth, check_page_end,
        pair.shape(1, 64, 3));
    add("ragged_step", pair.depth, check_ragged_step, pair.shape(2, 48, 6));
    add("common_head_sizes", pair.depth, check_head_sizes, pair, std::vector{80, 128, 256});
    add("every_head_size", Depth::kThorough, check_head_sizes, pair, sizes);
    add("extremes", pair.depth, check_extremes, pair);
    add("peaked_scores", pair.depth, check_peaked_scores, pair);
    add("rejected_drafts", pair.depth, check_rejected_drafts, pair.shape(1, 32, 1));
    add("same_bits", pair.depth, check_chunking, pair.shape(1, 32, 6), 250, 262, std::vector{1, 5});
    add("same_bits_of_a_prompt", Depth::kHardware, check_chunking, pair.shape(4, 256, 6), 0, 600,
        std::vector{1, 7, 100});
  }

  // These checks run for one plain pair and one turbo pair.
  void add_long() {
    const CachePair pair = pair_;
    // With a group that does not divide eight, a query changes its column of the tensor cores.
    add("same_bits_of_decoding", Depth::kStartUp, check_chunking, pair.shape(1, 16, 7), 62, 67,
        std::vector{1});
    add("gates", Depth::kStartUp, check_gates, pair.shape(2, 32, 3));
    add("same_bits_over_pages", Depth::kThorough, check_chunking, pair.shape(2, 32, 3), 5, 200,
        std::vector{1, 70});
    add("large_group", Depth::kThorough, check_page_end, pair.shape(1, 16, 50));
    add("spans", Depth::kQuick, check_depth, pair.shape(1, 16, 8), 2496, std::vector{52, 64});
    add("spans_of_spans", Depth::kThorough, check_depth, pair.shape(1, 16, 8), 17856,
        std::vector{8, 60, 64});
    add("model_at_32768", Depth::kHardware, check_depth, pair.shape(2, 256, 8), 32768,
        std::vector{4, 32, 64, 512});
    add("at_262144", Depth::kHardware, check_depth, pair.shape(1, 64, 8), 262144,
        std::vector{4, 64, 512});
    add("far_pages", Depth::kHardware, check_far_pages, pair.shape(2, 128, 2));
  }

  // These checks run for the commonest pairs.
  void add_rules() {
    using Step = std::vector<RowRange>;
    const auto windowed = [&](int head_size, int group, int window) {
      LayerShape shape = pair_.shape(2, head_size, group);
      shape.window = window;
      shape.has_window_pages = true;
      return shape;
    };
    const Step ragged{{1, 0, 19}, {2, 105, 9}, {3, 599, 1}, {0, 222, 40}};
    add("window", Depth::kQuick, check_rule, windowed(32, 2, 100), ragged);
    add("window_within_a_page", Depth::kQuick, check_rule, windowed(16, 3, 5), Step{{0, 10, 70}});
    add("window_over_spans", Depth::kThorough, check_rule, windowed(16, 4, 1024),
        Step{{0, 3060, 20}});
    add("window_same_bits", Depth::kQuick, check_chunking, windowed(16, 3, 100), 600, 620,
        std::vector{1, 7});

    LayerShape masked = windowed(32, 2, 128);
    masked.has_window_pages = false;
    add("window_as_a_mask", Depth::kThorough, check_rule, masked, ragged);

    LayerShape sinks = windowed(64, 8, 128);
    sinks.has_sinks = true;
    add("sinks", Depth::kQuick, check_rule, sinks, Step{{1, 0, 2}, {0, 560, 3}});
    sinks.window = 0;
    add("sinks_same_bits", Depth::kThorough, check_chunking, sinks, 506, 518, std::vector{1});

    LayerShape joined = windowed(32, 2, 100);
    const Step pictures{{1, 0, 70, 0, 3, 66}, {0, 245, 90, 0, 5, 80}};
    add("joined_rows_unseen", Depth::kThorough, check_rule, joined, pictures);
    joined.sees_joined_rows = true;
    add("joined_rows", Depth::kQuick, check_rule, joined, pictures);
    add("joined_rows_same_bits", Depth::kQuick, check_joined_bits, joined);
    joined.window = 0;
    add("joined_rows_over_spans", Depth::kThorough, check_rule, joined,
        Step{{0, 500, 30, 0, 4, 24}});

    LayerShape shared = pair_.shape(2, 32, 2);
    shared.is_shared = true;
    add("shared", Depth::kQuick, check_rule, shared, Step{{1, 60, 6}, {0, 50, 90}});

    LayerShape wide = pair_.shape(1, kMaxHeadSize, 8);
    wide.pairs = {kMaxHeadSize / 2, false};
    wide.has_value_norm = true;
    add("head_of_512_with_value_norm", Depth::kQuick, check_rule, wide, Step{{0, 62, 4}});
    add("head_of_512_same_bits", Depth::kThorough, check_chunking, wide, 250, 262, std::vector{1});
  }

 private:
  template <typename Function, typename... Arguments>
  void add(const std::string& name, Depth depth, Function check, const Arguments&... arguments) {
    checks_.push_back({"attention_" + pair_.name() + "_" + name, depth,
                       [=](Backend& device) { check(device, arguments...); }});
  }

  std::vector<Check>& checks_;
  CachePair pair_;
};

}  // namespace

std::vector<Check> attention_checks() {
  std::vector<Check> checks;
  for (const CachePair& pair : kCachePairs) {
    AttentionChecks of_pair(checks, pair);
    of_pair.add_common();
    if (pair.depth == Depth::kQuick) of_pair.add_rules();
  }
  for (const CachePair& pair : {kPlainPair, kTurboPair}) AttentionChecks(checks, pair).add_long();
  return checks;
}

}  // namespace ternd::checks
