#pragma once

#include <ostream>

#include "tests/emulator/control.h"

namespace ternd::test {

// What decides a real card's grids and tiles.
struct Card {
  const char* name;
  int architecture;
  int multiprocessors;
  int shared_kibibytes;

  void emulate() const {
    emulator::settings().architecture = architecture;
    emulator::settings().multiprocessors = multiprocessors;
    emulator::settings().shared_bytes = shared_kibibytes << 10;
  }
};

inline std::ostream& operator<<(std::ostream& stream, const Card& card) {
  return stream << card.name;
}

inline constexpr Card kRtx3090Ti{"Rtx3090Ti", 86, 84, 99};
inline constexpr Card kH100{"H100", 90, 132, 227};
inline constexpr Card kCards[] = {
    {"Rtx3060", 86, 28, 99}, kRtx3090Ti, kH100, {"Rtx5090", 120, 170, 99}};

}  // namespace ternd::test
