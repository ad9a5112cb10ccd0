#pragma once

#include <vector>

#include "kernels/vulkan/products.h"

namespace ternd::vulkan {

// Backend::add_experts. The device routes the tokens, so a step never waits to learn their choices.
class Mixture {
 public:
  Mixture(Stream& stream, Products& products) : stream_(stream), products_(products) {}

  void add(const ProductInput& input, const Experts& experts, Rows router_logits, Rows output);

 private:
  void add_pass(const Input& input, const Experts& experts, Rows router_logits, Rows output);
  void list_tasks(const Experts& experts, Address hidden, Address results);
  Address stage_places(const Experts& experts, Buffer ExpertPlace::*part);

  Stream& stream_;
  Products& products_;
  std::vector<ProductTask> gated_;
  ProductTask down_;
  Address gate_places_ = 0;  // as in ProductTask
  Address up_places_ = 0;
  Address down_places_ = 0;
  std::vector<Address> addresses_;
};

}  // namespace ternd::vulkan
