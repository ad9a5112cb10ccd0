#pragma once

// What a sampling value may be, whether a request, a setting or the model's file gives it.
namespace ternd {

struct RealRange {
  double min;
  double max;

  constexpr bool contains(double value) const { return value >= min && value <= max; }
};

inline constexpr RealRange kTemperatureRange{0, 10};
inline constexpr RealRange kProbabilityRange{0, 1};
inline constexpr RealRange kRepeatPenaltyRange{0.01, 100};
inline constexpr RealRange kAdditivePenaltyRange{-2, 2};  // presence and frequency
inline constexpr RealRange kSigmaRange{-1, 100};          // 0 and less keep all
inline constexpr RealRange kDynatempExponentRange{0, 100};
inline constexpr RealRange kDryMultiplierRange{0, 100};
inline constexpr RealRange kDryBaseRange{1, 100};
inline constexpr int kMaxDryAllowedLength = 512;
inline constexpr double kMaxLogitBias = 100;

}  // namespace ternd
