#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "kernels/operation.h"

namespace ternd {

// Something about a launch that changes its speed and none of its results. Every candidate is safe
// for every shape: a back end takes the nearest that fits.
struct Knob {
  std::string_view name;
  std::vector<int> candidates;
};

// How a back end launches each shape of operation. Where nothing is chosen, it estimates.
class Tuning {
 public:
  struct Setting {
    std::optional<int> value;
    bool was_read = false;  // the back end sets this, which shows that the knob matters here
  };
  using Settings = std::vector<Setting>;  // one for each knob

  explicit Tuning(std::vector<Knob> knobs) : knobs_(std::move(knobs)), initial_(knobs_.size()) {}

  const std::vector<Knob>& knobs() const { return knobs_; }

  // The settings keep their address for as long as the Tuning lasts.
  Settings& of(const OperationShape& shape) {
    return shapes_.try_emplace(shape, initial_).first->second;
  }

  const std::map<OperationShape, Settings>& shapes() const { return shapes_; }

  // Sets a knob for every shape, including those that are yet to come.
  void set_everywhere(int knob, std::optional<int> value) {
    initial_[knob].value = value;
    for (auto& [shape, settings] : shapes_) settings[knob].value = value;
  }

 private:
  std::vector<Knob> knobs_;
  Settings initial_;
  std::map<OperationShape, Settings> shapes_;
};

}  // namespace ternd
