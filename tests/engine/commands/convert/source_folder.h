#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/gguf/file.h"
#include "tests/support/files.h"

namespace ternd::test {

// A tiny Hugging Face folder, which a test changes and then converts. It starts as a tied `llama`
// of one layer, 32 wide, with two query heads and one key head of 16 rows.
class SourceFolder : public testing::Test {
 protected:
  struct Weights {
    std::vector<int64_t> shape;
    std::vector<float> values;
  };

  SourceFolder();

  // Each value is its row's number plus a quarter of its column's, modulo 4.
  void add_tensor(const std::string& name, const std::vector<int64_t>& shape);
  void write_weights(const std::string& dtype = "F32", int shards = 1) const;
  void write_safetensors(const std::string& header, size_t data_bytes) const;

  // Adds these top-level members to a JSON file, replacing those of the same names.
  void patch(const std::string& file, const std::string& members) const;

  gguf::File convert(WeightType type = WeightType::kF16) const;
  void expect_refused(const std::string& message, WeightType type = WeightType::kF16) const;
  // Undoes the patch afterwards.
  void expect_refused_with(const std::string& file, const std::string& members,
                           const std::string& message) const;

  std::map<std::string, Weights> tensors_;
  TemporaryFolder source_;
  TemporaryFolder target_;
};

}  // namespace ternd::test
