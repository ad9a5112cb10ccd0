#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/gguf/file.h"

namespace ternd {

struct ModelSpec;

// What a file's `prism.hadamard.*` keys declare: which matrices read their input in a rotated
// basis.
struct HadamardContract {
  int block_size = 0;
  std::set<std::string, std::less<>> rotated;  // tensor names; token_embd.weight if it is rotated
  std::map<int, std::vector<float>> signs;     // by input width; empty if every sign is +1
  bool value_heads_grouped = false;  // a rotated ssm_out's columns are grouped by key head
  bool tied_output = false;
};

// Returns nothing for a model that is not rotated. Needs no tensor, and throws an Error that names
// the key at fault.
std::optional<HadamardContract> read_hadamard_contract(const gguf::Metadata& metadata);

// Throws an Error if the contract and the file's tensors disagree.
void check_hadamard_contract(const HadamardContract& contract, const gguf::File& file,
                             const ModelSpec& model);

}  // namespace ternd
