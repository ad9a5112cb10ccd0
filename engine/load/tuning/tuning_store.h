#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "kernels/tuning.h"

namespace ternd {

// The choices for one card, driver and build, which `identity` names, as a JSON file in a folder.
// All models share it, since a choice belongs to a shape.
class TuningStore {
 public:
  TuningStore(const std::filesystem::path& folder, std::string identity);

  const std::filesystem::path& path() const { return path_; }

  // Sets the stored choices, and returns the shapes that have been tuned. Throws an Error, having
  // set nothing, if the file is there but damaged.
  std::set<OperationShape> load(Tuning& tuning) const;

  // Throws an Error if the file cannot be written.
  void save(const Tuning& tuning, const std::set<OperationShape>& tuned) const;

 private:
  std::string identity_;
  std::filesystem::path path_;
};

}  // namespace ternd
