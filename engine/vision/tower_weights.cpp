#include "engine/vision/tower_weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/base/error.h"
#include "engine/vision/tower_reader.h"

namespace ternd {
namespace {

std::vector<int> consecutive_rows(int first, int count) {
  std::vector<int> rows(count);
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

// Gemma 4 rotates within each half of a head. With the head's middle quarters exchanged, in queries
// and keys alike, the pairs are half a head apart, as the back ends have them.
std::vector<int> exchanged_quarters(int count, int head_size) {
  std::vector<int> rows = consecutive_rows(0, count);
  const int quarter = head_size / 4;
  for (auto head = rows.begin(); head != rows.end(); head += head_size) {
    std::swap_ranges(head + quarter, head + head_size / 2, head + head_size / 2);
  }
  return rows;
}

class TowerLoader {
 public:
  TowerLoader(const PictureFormat& format, TowerReader& reader)
      : spec_(format.spec()), most_tokens_(format.most_tokens()), reader_(reader) {}

  TowerWeights load() {
    TowerWeights weights{.patches = patches(), .positions = positions()};
    for (int index = 0; index < spec_.layers; ++index) {
      const std::string prefix = fmt::format("v.blk.{}.", index);
      weights.layers.push_back(is_gemma4_ ? gemma_layer(prefix) : layer(prefix));
    }
    if (!is_gemma4_) weights.output_norm = norm("v.post_ln");
    spec_.pools() ? add_pooling(weights) : add_merger(weights);
    reader_.refuse_left_over();
    return weights;
  }

 private:
  std::optional<ValueMap> clamp(const std::string& side) {
    if (!reader_.has(side + "_min") && !reader_.has(side + "_max")) return std::nullopt;
    ValueMap map;
    map.lowest = reader_.limit(side + "_min", map.lowest);
    map.highest = reader_.limit(side + "_max", map.highest);
    if (map.lowest > map.highest) fail("the tensor {0}_min is above {0}_max", side);
    return map;
  }

  // Takes some rows of a tensor that has `stored_rows`. Only consecutive ones can have a bias.
  TowerMatrix part_of(const std::string& name, int stored_rows, int columns,
                      const std::vector<int>& rows, bool has_bias) {
    TowerMatrix part{reader_.matrix(name + ".weight", {columns, stored_rows}, rows)};
    if (has_bias) {
      std::vector<float> all = reader_.values(name + ".bias", {stored_rows});
      const auto count = static_cast<int>(rows.size());
      part.bias = reader_.upload(
          all.empty() ? std::span(all) : std::span(all).subspan(rows.front(), count), count);
    }
    if (is_gemma4_) {
      part.input_clamp = clamp(name + ".input");
      part.output_clamp = clamp(name + ".output");
    }
    return part;
  }

  TowerMatrix matrix(const std::string& name, int rows, int columns) {
    const bool has_bias = !is_gemma4_ && name != "mm.model.fc";
    return part_of(name, rows, columns, consecutive_rows(0, rows), has_bias);
  }

  TowerNorm norm(const std::string& name) {
    TowerNorm result{reader_.vector(name + ".weight", spec_.width)};
    if (!is_gemma4_) result.biases = reader_.vector(name + ".bias", spec_.width);
    return result;
  }

  // Qwen takes a still picture as two equal frames, and has a matrix for each.
  TowerMatrix patches() {
    const TowerReader::Shape shape{spec_.patch_side, spec_.patch_side, 3, spec_.width};
    const int values = spec_.patch_values();
    const int columns = round_up(values, Backend::kEncoderWidthMultiple);
    std::vector<float> sums(reader_.is_loading() ? size_t{1} * spec_.width * columns : 0);
    const auto add = [&](const std::vector<float>& frame) {
      for (size_t i = 0; i < frame.size(); ++i) sums[i / values * columns + i % values] += frame[i];
    };
    add(reader_.values("v.patch_embd.weight", shape));
    if (spec_.kind == ProjectorKind::kQwen) add(reader_.values("v.patch_embd.weight.1", shape));
    TowerMatrix result{reader_.upload_matrix(sums, spec_.width, columns)};
    if (!is_gemma4_) result.bias = reader_.vector("v.patch_embd.bias", spec_.width);
    return result;
  }

  PositionTable positions() {
    const std::string name = "v.position_embd.weight";
    const int64_t stored = reader_.extent(name, 1);
    if (!is_gemma4_) {
      const int side = spec_.fixed_side > 0 ? spec_.fixed_side / spec_.patch_side
                                            : static_cast<int>(std::sqrt(stored));
      return {reader_.values(name, {spec_.width, int64_t{side} * side}), side};
    }
    // Only the rows that the narrowest picture can reach are kept.
    const int side = most_tokens_ * spec_.merge;
    if (side > stored) {
      fail("it has positions for {} patches in a line, but {} tokens can have {}", stored,
           most_tokens_, side);
    }
    PositionTable table{.side = side};
    for (const int64_t first : {int64_t{0}, stored}) {
      const std::vector<float> axis = reader_.values(name, {spec_.width, stored, 2}, first, side);
      table.rows.insert(table.rows.end(), axis.begin(), axis.end());
    }
    return table;
  }

  TowerLayer layer(const std::string& prefix) {
    const int width = spec_.width;
    const auto projection = [&](const char* name, int index) {
      if (spec_.kind != ProjectorKind::kQwen) return matrix(prefix + name, width, width);
      return part_of(prefix + "attn_qkv", 3 * width, width, consecutive_rows(index * width, width),
                     true);
    };
    // Early files have each of these two under the other's name.
    const bool is_swapped =
        spec_.feed_forward != width && reader_.extent(prefix + "ffn_down.weight", 0) == width;
    return {
        .attention_norm = norm(prefix + "ln1"),
        .feed_forward_norm = norm(prefix + "ln2"),
        .query = projection("attn_q", 0),
        .key = projection("attn_k", 1),
        .value = projection("attn_v", 2),
        .attention_output = matrix(prefix + "attn_out", width, width),
        .up = matrix(prefix + (is_swapped ? "ffn_down" : "ffn_up"), spec_.feed_forward, width),
        .down = matrix(prefix + (is_swapped ? "ffn_up" : "ffn_down"), width, spec_.feed_forward)};
  }

  Norm head_norm(const std::string& name, float factor) {
    const int size = spec_.head_size();
    const std::vector<float> stored = reader_.values(name + ".weight", {size});
    std::vector<float> weights;
    for (const int index : exchanged_quarters(static_cast<int>(stored.size()), size)) {
      weights.push_back(stored[index] * factor);
    }
    return {reader_.upload(weights, size), spec_.epsilon};
  }

  // Its scores are not scaled, so the queries' norm undoes the back end's scale.
  TowerLayer gemma_layer(const std::string& prefix) {
    const int width = spec_.width;
    const int size = spec_.head_size();
    const std::vector<int> rotated = exchanged_quarters(width, size);
    return {
        .attention_norm = norm(prefix + "ln1"),
        .feed_forward_norm = norm(prefix + "ln2"),
        .query = part_of(prefix + "attn_q", width, width, rotated, false),
        .key = part_of(prefix + "attn_k", width, width, rotated, false),
        .value = matrix(prefix + "attn_v", width, width),
        .attention_output = matrix(prefix + "attn_out", width, width),
        .up = matrix(prefix + "ffn_up", spec_.feed_forward, width),
        .down = matrix(prefix + "ffn_down", width, spec_.feed_forward),
        .gate = matrix(prefix + "ffn_gate", spec_.feed_forward, width),
        .query_norm = head_norm(prefix + "attn_q_norm", std::sqrt(static_cast<float>(size))),
        .key_norm = head_norm(prefix + "attn_k_norm", 1),
        .value_norm = Norm{reader_.upload(std::vector<float>(size, 1), size), spec_.epsilon},
        .attention_output_norm = Norm{norm(prefix + "attn_post_norm").weights, spec_.epsilon},
        .feed_forward_output_norm = Norm{norm(prefix + "ffn_post_norm").weights, spec_.epsilon}};
  }

  void add_merger(TowerWeights& weights) {
    const int joined = spec_.width * spec_.token_patches();
    const bool is_qwen = spec_.kind == ProjectorKind::kQwen;
    if (is_qwen) weights.merger = matrix("mm.0", joined, joined);
    weights.projection = matrix(is_qwen ? "mm.2" : "mm.model.fc", spec_.model_width, joined);
  }

  void add_pooling(TowerWeights& weights) {
    const int width = spec_.width;
    const float gain = is_gemma4_ ? std::sqrt(static_cast<float>(width)) : 1;
    weights.pool_scales.assign(width, gain / static_cast<float>(spec_.token_patches()));
    weights.pool_offsets.assign(width, 0);
    if (!is_gemma4_) {
      weights.pool_norm = reader_.values("mm.soft_emb_norm.weight", {width});
      weights.projection = {transposed("mm.input_projection.weight", spec_.model_width, width)};
      return;
    }
    weights.pool_norm.assign(width, 1);
    weights.projection = matrix("mm.input_projection", spec_.model_width, width);
    if (!reader_.has("v.std_scale")) return;
    const std::vector<float> scales = reader_.values("v.std_scale", {width});
    const std::vector<float> biases = reader_.values("v.std_bias", {width});
    for (size_t k = 0; k < scales.size(); ++k) {
      weights.pool_scales[k] *= scales[k];
      weights.pool_offsets[k] = -biases[k] * scales[k];
    }
  }

  Matrix transposed(const std::string& name, int rows, int columns) {
    const std::vector<float> stored = reader_.values(name, {rows, columns});
    std::vector<float> values(stored.size());
    for (size_t i = 0; i < stored.size(); ++i) values[i % rows * columns + i / rows] = stored[i];
    return reader_.upload_matrix(values, rows, columns);
  }

  const ProjectorSpec& spec_;
  const bool is_gemma4_ = spec_.kind == ProjectorKind::kGemma4v;
  const int most_tokens_;
  TowerReader& reader_;
};

}  // namespace

int64_t measure_tower(const gguf::File& file, const PictureFormat& format) {
  TowerReader reader(file, nullptr);
  TowerLoader(format, reader).load();
  return reader.device_bytes();
}

TowerWeights load_tower(const gguf::File& file, const PictureFormat& format, Backend& backend) {
  measure_tower(file, format);
  TowerReader reader(file, &backend);
  return TowerLoader(format, reader).load();
}

}  // namespace ternd
