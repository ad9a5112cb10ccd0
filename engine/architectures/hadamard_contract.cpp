#include "engine/architectures/hadamard_contract.h"

#include <algorithm>
#include <bit>
#include <string_view>

#include "engine/architectures/dflash.h"
#include "engine/architectures/families.h"
#include "engine/base/error.h"
#include "engine/base/quote.h"

namespace ternd {
namespace {

constexpr std::string_view kPrefix = "prism.hadamard.";
constexpr int64_t kMaxBlockSize = 1 << 30;

constexpr std::string_view kKeys[] = {"version",       "block_size",  "transform",
                                      "axis",          "sign_mode",   "weight_names",
                                      "sign_widths",   "sign_values", "inverse_weight_names",
                                      "gdn_v_grouped", "tied_output"};

std::string key(std::string_view name) { return fmt::format("{}{}", kPrefix, name); }

template <typename Optional>
auto required(std::string_view name, const Optional& value) {
  if (!value) fail("the rotated model lacks the key {}", key(name));
  return *value;
}

bool has_role(std::string_view name, TensorRole role) {
  return name == gguf_name(role, block_of_tensor(name).value_or(0));
}

bool may_be_listed(std::string_view name) {
  const RoleInfo* role = find_role(name);
  return role && (role->kind == TensorKind::kProjection || role->kind == TensorKind::kExperts);
}

// Throws an Error for a key that may change the rotation in some unknown way.
bool declares_rotation(const gguf::Metadata& metadata) {
  bool declares = false;
  for (const auto& [name, value] : metadata.entries()) {
    if (!name.starts_with(kPrefix)) continue;
    if (std::ranges::count(kKeys, name.substr(kPrefix.size())) == 0) {
      fail("the rotation key {} is not supported", quote(name));
    }
    declares = true;
  }
  return declares;
}

void expect_text(const gguf::Metadata& metadata, std::string_view name, std::string_view expected) {
  const std::string text = required(name, metadata.string(key(name)));
  if (text != expected) fail("{} is {}, not {}", key(name), quote(text), expected);
}

int read_block_size(const gguf::Metadata& metadata) {
  const int64_t size = required("block_size", metadata.integer(key("block_size")));
  if (size < 1 || size > kMaxBlockSize || !std::has_single_bit<uint64_t>(size)) {
    fail("{} is {}, not a power of two up to {}", key("block_size"), size, kMaxBlockSize);
  }
  return static_cast<int>(size);
}

std::set<std::string, std::less<>> read_rotated(const gguf::Metadata& metadata) {
  std::set<std::string, std::less<>> rotated;
  const auto add = [&](std::string_view list, const std::string& name, bool is_allowed) {
    if (!is_allowed) fail("{} may not list the tensor {}", key(list), quote(name));
    if (!rotated.insert(name).second) fail("{} lists {} twice", key(list), quote(name));
  };
  for (const std::string& name : required("weight_names", metadata.strings(key("weight_names")))) {
    add("weight_names", name, may_be_listed(name));
  }
  if (rotated.empty()) fail("{} is empty", key("weight_names"));
  if (const auto* tables = metadata.strings(key("inverse_weight_names"))) {
    for (const std::string& name : *tables)
      add("inverse_weight_names", name, has_role(name, TensorRole::kEmbedding));
  }
  return rotated;
}

std::map<int, std::vector<float>> read_explicit_signs(const gguf::Metadata& metadata,
                                                      int block_size) {
  const auto widths = required("sign_widths", metadata.integers(key("sign_widths")));
  const auto values = required("sign_values", metadata.integers(key("sign_values")));
  if (widths.empty()) fail("{} is empty", key("sign_widths"));
  int64_t total = 0;
  for (const int64_t width : widths) {
    if (width < 1 || width > INT32_MAX || width % block_size != 0) {
      fail("{} holds {}, not a positive multiple of the block size {}", key("sign_widths"), width,
           block_size);
    }
    total += width;
  }
  if (total != std::ssize(values)) {
    fail("{} adds up to {}, but {} has {} values", key("sign_widths"), total, key("sign_values"),
         values.size());
  }
  for (const int64_t value : values) {
    if (value != 1 && value != -1) fail("{} holds {}, not 1 or -1", key("sign_values"), value);
  }

  std::map<int, std::vector<float>> signs;
  auto first = values.begin();
  for (const int64_t width : widths) {
    if (!signs.try_emplace(static_cast<int>(width), first, first + width).second) {
      fail("{} holds {} twice", key("sign_widths"), width);
    }
    first += width;
  }
  return signs;
}

std::map<int, std::vector<float>> read_signs(const gguf::Metadata& metadata, int block_size) {
  const std::string mode = required("sign_mode", metadata.string(key("sign_mode")));
  if (mode == "explicit") return read_explicit_signs(metadata, block_size);
  if (mode != "identity") fail("{} is {}, not explicit or identity", key("sign_mode"), quote(mode));
  const auto values = metadata.integers(key("sign_values")).value_or(std::vector<int64_t>());
  for (const int64_t value : values) {
    if (value != 1) fail("{} holds {}, but the sign mode is identity", key("sign_values"), value);
  }
  return {};
}

void check_input_width(const HadamardContract& contract, const gguf::Tensor& tensor) {
  const int64_t width = tensor.shape[0];
  if (width % contract.block_size != 0) {
    fail("the rotated tensor {} has rows of {}, not a multiple of {}, which is {}",
         quote(tensor.name), width, key("block_size"), contract.block_size);
  }
  const bool has_signs = width <= INT32_MAX && contract.signs.contains(static_cast<int>(width));
  if (!contract.signs.empty() && !has_signs) {
    fail("the rotated tensor {} has rows of {}, which {} lacks", quote(tensor.name), width,
         key("sign_widths"));
  }
}

void check_value_heads(const HadamardContract& contract, const gguf::Tensor& ssm_out,
                       const LayerSpec& layer) {
  const DeltaNetSpec heads = layer.delta_net() ? *layer.delta_net() : DeltaNetSpec{};
  if (!contract.value_heads_grouped) {
    if (heads.value_heads == heads.key_heads) return;
    fail("the tensor {} is rotated and has {} value heads to {} key heads, so {} must be true",
         quote(ssm_out.name), heads.value_heads, heads.key_heads, key("gdn_v_grouped"));
  }
  if (heads.key_heads > 0 && heads.value_heads % heads.key_heads != 0) {
    fail("{} is true, but {} value heads cannot share {} key heads evenly", key("gdn_v_grouped"),
         heads.value_heads, heads.key_heads);
  }
  if (heads.value_heads == 0 || ssm_out.shape[0] % heads.value_heads != 0) {
    fail("{} is true, but the rows of {} in {} do not divide into {} value heads",
         key("gdn_v_grouped"), ssm_out.shape[0], quote(ssm_out.name), heads.value_heads);
  }
}

void check_output(const HadamardContract& contract, const gguf::File& file) {
  const std::string embedding = gguf_name(TensorRole::kEmbedding);
  const std::string output = gguf_name(TensorRole::kOutput);
  const bool has_output = file.find_tensor(output) != nullptr;
  if (contract.tied_output && has_output) {
    fail("{} is true, but the model has the tensor {}", key("tied_output"), output);
  }
  if (!contract.tied_output && !has_output && contract.rotated.contains(embedding)) {
    fail("{} is 1 and {} is rotated, so the model needs the tensor {}", key("version"), embedding,
         output);
  }
}

}  // namespace

std::optional<HadamardContract> read_hadamard_contract(const gguf::Metadata& metadata) {
  if (!declares_rotation(metadata)) return std::nullopt;
  const int64_t version = required("version", metadata.integer(key("version")));
  if (version != 1 && version != 2) fail("{} is {}, not 1 or 2", key("version"), version);
  if (!is_dflash(metadata) && !find_family(metadata).may_be_rotated) {
    fail("{}* keys are not supported in the architecture {}", kPrefix,
         quote(find_family(metadata).name));
  }
  expect_text(metadata, "transform", "normalized-sylvester-walsh-hadamard");
  expect_text(metadata, "axis", "input-last-dimension");

  HadamardContract contract;
  contract.block_size = read_block_size(metadata);
  contract.rotated = read_rotated(metadata);
  contract.signs = read_signs(metadata, contract.block_size);
  contract.value_heads_grouped = metadata.boolean(key("gdn_v_grouped")).value_or(false);
  contract.tied_output = metadata.boolean(key("tied_output")).value_or(false);
  if (contract.tied_output != (version == 2)) {
    fail("{} must be {} in version {}", key("tied_output"), version == 2, version);
  }
  const std::string embedding = gguf_name(TensorRole::kEmbedding);
  if (contract.tied_output && !contract.rotated.contains(embedding)) {
    fail("{} must list {} in version 2", key("inverse_weight_names"), embedding);
  }
  return contract;
}

void check_hadamard_contract(const HadamardContract& contract, const gguf::File& file,
                             const ModelSpec& model) {
  for (const std::string& name : contract.rotated) {
    const gguf::Tensor* tensor = file.find_tensor(name);
    if (tensor == nullptr) {
      fail("{} lists the tensor {}, which the model lacks",
           key(has_role(name, TensorRole::kEmbedding) ? "inverse_weight_names" : "weight_names"),
           quote(name));
    }
    check_input_width(contract, *tensor);
    const int layer = block_of_tensor(name).value_or(0) - model.first_block;
    if (has_role(name, TensorRole::kDeltaOutput) && layer >= 0 && layer < model.layer_count()) {
      check_value_heads(contract, *tensor, model.layers[layer]);
    }
  }
  check_output(contract, file);
}

}  // namespace ternd
