#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/commands/bench/synthetic_model.h"
#include "server/cli/command.h"
#include "server/config/config.h"

namespace ternd {

// --synthetic and --layers, for the commands that need only a model's shapes.
class SyntheticOption {
 public:
  // Gives the command the two flags, which set what this returns.
  static std::shared_ptr<SyntheticOption> add_to(Command& command);

  bool is_given() const { return spec_.has_value(); }

  // The synthetic model, whose name it puts in `config`, or else the one that the settings name.
  gguf::File open_model(Config& config) const;

 private:
  std::optional<bench::SyntheticSpec> spec_;
  std::string name_;
  std::string command_;
  std::optional<int> layers_;
};

}  // namespace ternd
