#include "kernels/reference/routing.h"

#include <algorithm>
#include <cmath>

namespace ternd::reference {

void route(std::span<const float> logits, std::span<ExpertChoice> choices) {
  // An insertion sort, with the logit in place of the weight. NaN gives a poor choice, but a valid
  // one.
  const int used = static_cast<int>(choices.size());
  for (int expert = 0; expert < std::ssize(logits); ++expert) {
    int place = std::min(expert, used);
    for (; place > 0 && logits[expert] > choices[place - 1].weight; --place) {
      if (place < used) choices[place] = choices[place - 1];
    }
    if (place < used) choices[place] = {expert, logits[expert]};
  }
  const float largest = choices.front().weight;
  float total = 0;
  for (ExpertChoice& choice : choices) total += choice.weight = std::exp(choice.weight - largest);
  for (ExpertChoice& choice : choices) choice.weight /= total;
}

}  // namespace ternd::reference
