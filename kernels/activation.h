#pragma once

namespace ternd {

// kGelu is the exact one, with erf. kGeluTanh is x * sigmoid(kGeluSlope * (x + kGeluCube * x^3)),
// which equals the usual form with tanh.
enum class Activation { kGelu, kTanh, kGeluTanh };

inline constexpr float kGeluSlope = 1.5957691216F;  // 2 * sqrt(2 / pi)
inline constexpr float kGeluCube = 0.044715F;

// How a feed-forward network joins a value g of its gate's product and a value u of its other one.
enum class Gating {
  kSilu,      // g * sigmoid(g) * u
  kGeluTanh,  // that activation of g, times u
  // g * sigmoid(kClampedGateSlope * g) * (u + 1), once g is at most kClampedGateLimit, and u is
  // within plus or minus that. Only experts have it.
  kClamped,
};

inline constexpr float kClampedGateSlope = 1.702F;
inline constexpr float kClampedGateLimit = 7;

}  // namespace ternd
