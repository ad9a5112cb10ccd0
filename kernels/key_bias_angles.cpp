#include "kernels/key_bias_angles.h"

#include <cmath>

#include "kernels/backend.h"

namespace ternd {

KeyBiasAngles key_bias_angles(std::span<const float> frequencies, int context) {
  const size_t width = KeyBias{.pairs = {static_cast<int>(frequencies.size())}}.width();
  const int pages = divide_up(context, kPageTokens);
  KeyBiasAngles angles{std::vector<float>(pages * width), std::vector<float>(width * kPageTokens)};
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    for (int page = 0; page < pages; ++page) {
      const double angle = (page * kPageTokens + kMiddleSlot) * frequencies[pair];
      angles.pages[page * width + 2 * pair] = static_cast<float>(std::cos(angle));
      angles.pages[page * width + 2 * pair + 1] = static_cast<float>(std::sin(angle));
    }
    for (int slot = 0; slot < kPageTokens; ++slot) {
      const double angle = (slot - kMiddleSlot) * frequencies[pair];
      angles.slots[2 * pair * kPageTokens + slot] = static_cast<float>(std::cos(angle));
      angles.slots[(2 * pair + 1) * kPageTokens + slot] = static_cast<float>(-std::sin(angle));
    }
  }
  return angles;
}

}  // namespace ternd
