#include "engine/vision/tower.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "engine/model/row_allocator.h"
#include "kernels/check.h"
#include "kernels/reference/elementwise.h"

namespace ternd {
namespace {

// Attention is in floats. Products are in 16-bit integers on a CPU, and on a GPU's matrix cores.
constexpr double kCpuAttentionWeight = 2;
constexpr double kGpuAttentionWeight = 8;

Rows reshaped(Rows rows, int count, int width) { return {rows.buffer, count, width}; }

double weight_count(const TowerMatrix& weights) {
  return static_cast<double>(weights.matrix.rows) * weights.matrix.columns;
}

}  // namespace

template <typename Allocate>
Tower::Activations Tower::lay_out(const PictureFormat& format, const Allocate& allocate) {
  const ProjectorSpec& spec = format.spec();
  const int patches = format.most_tokens() * spec.token_patches();
  const int piece = std::min(patches, kMostPiecePatches);
  const int widest = std::max({spec.width, spec.feed_forward,
                               round_up(spec.patch_values(), Backend::kEncoderWidthMultiple)});
  Activations rows;
  for (Lane& lane : rows.lanes) {
    for (Rows* part : {&lane.residual, &lane.keys, &lane.values}) {
      *part = allocate(patches, spec.width);
    }
    if (spec.rotates()) lane.angles = allocate(patches, spec.head_size());
  }
  for (Rows* part : {&rows.normed, &rows.queries, &rows.attended}) {
    *part = allocate(piece, spec.width);
  }
  rows.hidden = allocate(piece, widest);
  rows.tokens = allocate(piece / spec.token_patches(), spec.model_width);
  if (spec.kind == ProjectorKind::kGemma4v) {
    rows.clamped = allocate(piece, widest);
    rows.gates = allocate(piece, spec.feed_forward);
  }
  return rows;
}

int64_t Tower::scratch_bytes(const PictureFormat& format) {
  RowCounter counter;
  lay_out(format, std::ref(counter));
  return counter.bytes;
}

Tower::Tower(std::shared_ptr<Backend> backend, const PictureFormat& format, TowerWeights weights)
    : backend_(std::move(backend)),
      spec_(format.spec()),
      weights_(std::move(weights)),
      scratch_(lay_out(format, RowAllocator{*backend_})),
      attention_weight_(backend_->free_bytes() ? kGpuAttentionWeight : kCpuAttentionWeight) {}

double Tower::patch_work(int pass, int picture_patches) const {
  if (pass == 0) return weight_count(weights_.patches);
  if (pass == passes() - 1) {
    const double merger = weights_.merger ? weight_count(*weights_.merger) : 0;
    return (merger + weight_count(weights_.projection)) / spec_.token_patches();
  }
  const TowerLayer& layer = weights_.layers.front();
  const double two_projections = 2 * weight_count(layer.query);
  if (pass % 2 == 1) return two_projections;
  return two_projections + (layer.gate ? 3 : 2) * weight_count(layer.up) +
         attention_weight_ * 2 * spec_.width * picture_patches;
}

void Tower::run(const Piece& piece, const Bitmap& picture, std::vector<float>& tokens) {
  const Lane& lane = scratch_.lanes.at(piece.lane);
  const PatchGrid grid(spec_, picture);
  const int all = grid.lines * grid.columns;
  TERND_CHECK(all <= lane.residual.count && piece.first + piece.patches <= all);
  TERND_CHECK(piece.patches > 0 && piece.patches <= kMostPiecePatches);
  const auto part = [&](Rows rows) { return rows.slice(piece.first, piece.patches); };
  const Lane own{part(lane.residual), part(lane.keys), part(lane.values), part(lane.angles)};

  batch_.clear();
  batch_.add_run(0, std::vector<Token>(piece.patches), {}, 0);
  backend_->begin_step(batch_);
  if (piece.pass == 0) {
    embed(piece, picture, own);
  } else if (piece.pass == passes() - 1) {
    make_tokens(own.residual, tokens);
  } else if (piece.pass % 2 == 1) {
    make_keys(weights_.layers[piece.pass / 2], own);
  } else {
    const TowerLayer& layer = weights_.layers[piece.pass / 2 - 1];
    attend(layer, own, lane.keys.slice(0, all), lane.values.slice(0, all));
    feed_forward(layer, own.residual);
  }
  backend_->finish();
}

void Tower::embed(const Piece& piece, const Bitmap& picture, const Lane& own) {
  const PatchGrid grid(spec_, picture);
  const auto upload_each = [&](Rows rows, const std::function<void(PatchPlace, float*)>& write) {
    staged_.assign(rows.bytes() / sizeof(float), 0);
    for (int row = 0; row < rows.count; ++row) {
      write(grid.place_of(piece.first + row), &staged_[size_t{1} * row * rows.width]);
    }
    backend_->upload(rows.buffer, staged_);
  };
  const Rows pixels = reshaped(scratch_.hidden, piece.patches, weights_.patches.matrix.columns);
  upload_each(pixels,
              [&](PatchPlace place, float* to) { write_patch_pixels(spec_, picture, place, to); });
  upload_each(own.residual, [&](PatchPlace place, float* to) {
    weights_.positions.write(spec_, grid, place, to);
  });
  if (spec_.rotates()) {
    upload_each(own.angles,
                [&](PatchPlace place, float* to) { write_patch_angles(spec_, place, to); });
  }
  add_product(pixels, weights_.patches, std::nullopt, own.residual);
}

void Tower::make_keys(const TowerLayer& layer, const Lane& own) {
  const Rows input = normalised(own.residual, layer.attention_norm);
  multiply(input, layer.key, own.keys);
  multiply(input, layer.value, own.values);
  prepare_heads(own.keys, layer.key_norm, own.angles);
  prepare_heads(own.values, layer.value_norm, {});
}

// The queries are made only now, so that a picture's are never all stored.
void Tower::attend(const TowerLayer& layer, const Lane& own, Rows keys, Rows values) {
  const Rows queries = scratch_.queries.slice(0, own.residual.count);
  const Rows attended = scratch_.attended.slice(0, own.residual.count);
  multiply(normalised(own.residual, layer.attention_norm), layer.query, queries);
  prepare_heads(queries, layer.query_norm, own.angles);
  backend_->attend_to_all({queries, keys, values, spec_.head_size()}, attended);
  add_product(attended, layer.attention_output, layer.attention_output_norm, own.residual);
}

void Tower::feed_forward(const TowerLayer& layer, Rows residual) {
  const Rows input = normalised(residual, layer.feed_forward_norm);
  const Rows hidden = reshaped(scratch_.hidden, residual.count, spec_.feed_forward);
  if (layer.gate) {
    const Rows gates = scratch_.gates.slice(0, residual.count);
    multiply(input, *layer.gate, gates);
    multiply(input, layer.up, hidden);
    backend_->map_values(gates, {.activation = Activation::kGeluTanh, .factors = hidden}, hidden);
  } else {
    backend_->multiply_and_activate(input, {layer.up.matrix, hidden, layer.up.bias},
                                    Activation::kGeluTanh);
  }
  add_product(hidden, layer.down, layer.feed_forward_output_norm, residual);
}

void Tower::make_tokens(Rows residual, std::vector<float>& tokens) {
  TERND_CHECK(residual.count % spec_.token_patches() == 0);
  const Rows patches =
      weights_.output_norm ? normalised(residual, *weights_.output_norm) : residual;
  const int count = patches.count / spec_.token_patches();
  Rows input =
      spec_.pools() ? pool(patches) : reshaped(patches, count, spec_.token_patches() * spec_.width);
  if (const std::optional<TowerMatrix>& merger = weights_.merger) {
    const Rows merged = reshaped(scratch_.hidden, count, input.width);
    backend_->multiply_and_activate(input, {merger->matrix, merged, merger->bias},
                                    Activation::kGelu);
    input = merged;
  }
  const Rows output = scratch_.tokens.slice(0, count);
  multiply(input, weights_.projection, output);
  const size_t done = tokens.size();
  tokens.resize(done + output.bytes() / sizeof(float));
  backend_->download(output.buffer, std::span(tokens).subspan(done));
}

// The host does this, since it is little work and would take a device several operations.
Rows Tower::pool(Rows patches) {
  staged_.resize(patches.bytes() / sizeof(float));
  backend_->download(patches.buffer, staged_);
  const Rows pooled = scratch_.queries.slice(0, patches.count / spec_.token_patches());
  std::vector<float> values(pooled.bytes() / sizeof(float));
  const float* next = staged_.data();
  for (size_t first = 0; first < values.size(); first += spec_.width) {
    const std::span<float> row = std::span(values).subspan(first, spec_.width);
    for (int patch = 0; patch < spec_.token_patches(); ++patch) {
      for (float& sum : row) sum += *next++;
    }
    for (int k = 0; k < spec_.width; ++k) {
      row[k] = row[k] * weights_.pool_scales[k] + weights_.pool_offsets[k];
    }
    reference::rms_norm(row, weights_.pool_norm.data(), spec_.epsilon, row.data());
  }
  backend_->upload(pooled.buffer, values);
  return pooled;
}

Rows Tower::normalised(Rows rows, const TowerNorm& norm) {
  const Rows output = scratch_.normed.slice(0, rows.count);
  ProductInput input{rows};
  if (!norm.biases) input.norm = Norm{norm.weights, spec_.epsilon};
  backend_->concatenate({&input, 1}, output);
  if (norm.biases) backend_->normalise(output, {norm.weights, *norm.biases, spec_.epsilon});
  return output;
}

void Tower::multiply(Rows input, const TowerMatrix& weights, Rows output) {
  if (weights.input_clamp) {
    const Rows clamped = reshaped(scratch_.clamped, input.count, input.width);
    backend_->map_values(input, *weights.input_clamp, clamped);
    input = clamped;
  }
  backend_->multiply({input}, std::array{Product{weights.matrix, output, weights.bias}});
  if (weights.output_clamp) backend_->map_values(output, *weights.output_clamp, output);
}

// Only the matrices that have a norm after them are clamped.
void Tower::add_product(Rows input, const TowerMatrix& weights, const std::optional<Norm>& norm,
                        Rows residual) {
  if (!norm) {
    backend_->multiply({input}, std::array{Product{weights.matrix, residual, weights.bias, true}});
    return;
  }
  const Rows product = scratch_.normed.slice(0, residual.count);
  multiply(input, weights, product);
  backend_->add_rows(std::array{ProductInput{residual}, ProductInput{product, norm}}, 1, residual);
}

void Tower::prepare_heads(Rows heads, const std::optional<Norm>& norm, Rows angles) {
  const bool rotates = angles.width > 0;
  if (!norm && !rotates) return;
  backend_->normalise_and_rotate(heads, spec_.head_size(), norm,
                                 rotates ? std::optional(angles) : std::nullopt);
}

}  // namespace ternd
