#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "engine/vision/tower_weights.h"

namespace ternd {

// A tower's forward pass, on one device. A picture goes through it in passes: the first embeds the
// patches; each layer has one that makes all the keys and values, and one that does the rest; and
// the last makes the tokens' rows. Within a pass no patch depends on another's result, so a pass
// can be cut anywhere without changing a bit.
class Tower {
 public:
  static constexpr int kLanes = 2;  // so that a small picture can overtake a large one
  static constexpr int kMostPiecePatches = 768;

  // Some patches of one pass. A picture's pieces come in order and in one lane, which keeps its
  // state from each to the next. Those of the last pass are whole tokens.
  struct Piece {
    int lane = 0;
    int pass = 0;
    int first = 0;
    int patches = 0;
  };

  static int64_t scratch_bytes(const PictureFormat& format);

  Tower(std::shared_ptr<Backend> backend, const PictureFormat& format, TowerWeights weights);

  int passes() const { return 2 * spec_.layers + 2; }

  // Multiply-adds for each patch of a pass, where attention's count for several.
  double patch_work(int pass, int picture_patches) const;

  // The last pass appends to `tokens`. Returns once the device has done the piece.
  void run(const Piece& piece, const Bitmap& picture, std::vector<float>& tokens);

 private:
  // A row for each patch of a picture.
  struct Lane {
    Rows residual, keys, values, angles;
  };

  struct Activations {
    std::array<Lane, kLanes> lanes;
    Rows normed, clamped, queries, attended, hidden, gates, tokens;  // for one piece
  };

  template <typename Allocate>
  static Activations lay_out(const PictureFormat& format, const Allocate& allocate);

  void embed(const Piece& piece, const Bitmap& picture, const Lane& own);
  void make_keys(const TowerLayer& layer, const Lane& own);
  void attend(const TowerLayer& layer, const Lane& own, Rows keys, Rows values);
  void feed_forward(const TowerLayer& layer, Rows residual);
  void make_tokens(Rows residual, std::vector<float>& tokens);
  Rows pool(Rows patches);

  Rows normalised(Rows rows, const TowerNorm& norm);
  void multiply(Rows input, const TowerMatrix& weights, Rows output);
  void add_product(Rows input, const TowerMatrix& weights, const std::optional<Norm>& norm,
                   Rows residual);
  void prepare_heads(Rows heads, const std::optional<Norm>& norm, Rows angles);

  std::shared_ptr<Backend> backend_;
  ProjectorSpec spec_;
  TowerWeights weights_;
  Activations scratch_;
  double attention_weight_;
  Batch batch_;
  std::vector<float> staged_;
};

}  // namespace ternd
