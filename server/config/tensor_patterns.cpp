#include "server/config/tensor_patterns.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/values.h"

namespace ternd {
namespace {

// No model is open yet, so the patterns are tried on the names that any model's tensors may have.
constexpr int kProbedLayers = 100;
constexpr std::string_view kExpertTensors[] = {"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"};
constexpr std::string_view kOtherLayerTensors[] = {
    "attn_q",       "attn_k",         "attn_v",       "attn_qkv",      "attn_gate",
    "attn_output",  "ssm_out",        "ffn_gate",     "ffn_up",        "ffn_down",
    "ffn_gate_inp", "ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"};

[[noreturn]] void refuse_placement() {
  fail(
      "only whole experts of the first layers can be placed apart, as with exps=CPU; pass "
      "--n-cpu-moe N or -ngl N, or neither, and ternd fits the model by itself");
}

class TensorPatterns {
 public:
  void add(std::string_view item) {
    const size_t equals = item.rfind('=');
    if (equals == std::string_view::npos || lower_case(item.substr(equals + 1)) != "cpu") {
      refuse_placement();
    }
    int error = 0;
    PCRE2_SIZE offset = 0;
    codes_.emplace_back(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(item.data()), equals, 0, &error,
                                      &offset, nullptr),
                        pcre2_code_free);
    if (!codes_.back()) fail("'{}' is not a regular expression", printable(item.substr(0, equals)));
  }

  bool match(const std::string& name) const {
    return std::ranges::any_of(codes_, [&](const Code& code) {
      return pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(name.data()), name.size(), 0, 0,
                         found_.get(), nullptr) >= 0;
    });
  }

  size_t count(int layer, std::span<const std::string_view> tensors) const {
    return std::ranges::count_if(tensors, [&](std::string_view tensor) {
      return match(fmt::format("blk.{}.{}.weight", layer, tensor));
    });
  }

 private:
  using Code = std::unique_ptr<pcre2_code, void (*)(pcre2_code*)>;

  std::vector<Code> codes_;
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> found_{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
};

}  // namespace

std::optional<int> cpu_expert_layers(std::span<const std::string> overrides) {
  TensorPatterns patterns;
  for (const std::string& list : overrides) {
    for (const std::string_view item : split_list(list, ',')) patterns.add(item);
  }
  if (patterns.match("token_embd.weight") || patterns.match("output.weight")) refuse_placement();
  int leading = 0;
  for (int layer = 0; layer < kProbedLayers; ++layer) {
    if (patterns.count(layer, kOtherLayerTensors) > 0) refuse_placement();
    const size_t experts = patterns.count(layer, kExpertTensors);
    if (experts == 0) continue;
    if (experts < std::size(kExpertTensors) || layer != leading) refuse_placement();
    ++leading;
  }
  if (leading == 0) refuse_placement();
  return leading < kProbedLayers ? std::optional(leading) : std::nullopt;
}

}  // namespace ternd
