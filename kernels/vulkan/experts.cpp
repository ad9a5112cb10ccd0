#include "kernels/vulkan/experts.h"

#include "kernels/vulkan/product_variants.h"

namespace ternd::vulkan {
namespace {

constexpr int kRoutingThreads = 256;

}  // namespace

// A pass has as many tokens as fit in the scratch memory.
void Mixture::add(const ProductInput& input, const Experts& experts, Rows router_logits,
                  Rows output) {
  TERND_CHECK(router_logits.width == experts.count && experts.used <= experts.count);
  TERND_CHECK(output.width % shader::kPanelRows == 0 &&
              experts.down.columns % shader::kPanelRows == 0);
  constexpr int64_t kListBytes = 64;  // of a choice, with its tile and its padding
  gate_places_ = stage_places(experts, &ExpertPlace::gate);
  up_places_ = stage_places(experts, &ExpertPlace::up);
  down_places_ = stage_places(experts, &ExpertPlace::down);
  list_tasks(experts, 0, 0);
  const int64_t token_bytes =
      Products::prepared_bytes(gated_) +
      experts.used * (Products::prepared_bytes({&down_, 1}) + kListBytes +
                      (experts.down.columns + output.width) * int64_t{sizeof(float)});
  const int64_t most = std::max<int64_t>(
      std::min<int64_t>(Stream::kScratchBytes / token_bytes - 1, 32768 / experts.used), 1);
  const Input all = Input::of(input);
  const auto passes = static_cast<int>(divide_up<int64_t>(all.count, most));
  for (int first = 0, count = 0; first < all.count; first += count) {
    count = std::min(all.count - first, divide_up(all.count, passes));
    add_pass(all.slice(first, count), experts, router_logits.slice(first, count),
             output.slice(first, count));
  }
}

void Mixture::add_pass(const Input& input, const Experts& experts, Rows router_logits,
                       Rows output) {
  const int count = input.count * experts.used;
  const int hidden_width = experts.down.columns;
  // Sorting pays once experts are likely to be shared. Tiles are then for twice the mean, since
  // most of a prompt's tokens go to its busier experts.
  const bool sorts = input.count > 1 && 2 * count > experts.count;
  const int busy_experts = std::min(count, experts.count);
  const int tile_slots =
      sorts ? choose_tile_tokens(stream_, std::min(2 * count / busy_experts, input.count)) : 1;
  const int tile_count = busy_experts + (count - busy_experts) / tile_slots;

  ScratchPlan plan;
  const int64_t choices = plan.add(count * int64_t{sizeof(shader::ExpertChoice)});
  const int64_t tiles = plan.add(count * int64_t{sizeof(shader::TokenTile)});
  const int64_t slot_rows = plan.add(count * int64_t{sizeof(int32_t)});
  const int64_t prepared = plan.add(input.count * Products::prepared_bytes(gated_));
  const int64_t hidden = plan.add(Rows{{}, count, hidden_width}.bytes());
  const int64_t prepared_hidden = plan.add(count * Products::prepared_bytes({&down_, 1}));
  const int64_t results = plan.add(Rows{{}, count, output.width}.bytes());
  const Address scratch = stream_.scratch(plan.bytes());
  list_tasks(experts, scratch + hidden, scratch + results);

  const shader::Routing routing{.logits = address(router_logits),
                                .scales = address(experts.scales),
                                .choices = scratch + choices,
                                .tiles = scratch + tiles,
                                .slot_rows = scratch + slot_rows,
                                .results = scratch + results,
                                .outputs = address(output),
                                .tokens = input.count,
                                .tile_slots = tile_slots,
                                .tile_count = tile_count,
                                .width = output.width};
  const auto variant = [&](const Shader& of) {
    return Variant(of, kRoutingThreads, {experts.count, experts.used});
  };
  stream_.launch(variant(kRouteShader), {input.count}, routing);
  if (sorts) stream_.launch(variant(kSortChoicesShader), {}, routing);
  Slots slots{count, tile_slots, tile_count, experts.count, routing.tiles, routing.slot_rows};
  products_.prepare(input, gated_, scratch + prepared, Order::kBeside);
  products_.multiply_prepared(gated_, input.count, scratch + prepared, slots);

  slots.rows = 0;
  const Input hidden_input{.source = {.rows = scratch + hidden, .width = hidden_width},
                           .count = count};
  products_.prepare(hidden_input, {&down_, 1}, scratch + prepared_hidden, Order::kAfter);
  products_.multiply_prepared({&down_, 1}, count, scratch + prepared_hidden, slots);
  stream_.launch(variant(kMixExpertsShader),
                 {divide_up(output.width, kRoutingThreads), input.count}, routing);
}

void Mixture::list_tasks(const Experts& experts, Address hidden, Address results) {
  gated_.clear();
  add_gated_tasks({.matrix = &experts.gate,
                   .up = &experts.up,
                   .outputs = hidden,
                   .biases = address(experts.gate_biases),
                   .up_biases = address(experts.up_biases),
                   .gating = experts.gating,
                   .places = gate_places_,
                   .up_places = up_places_},
                  gated_);
  down_ = {.matrix = &experts.down,
           .outputs = results,
           .biases = address(experts.down_biases),
           .places = down_places_};
}

Address Mixture::stage_places(const Experts& experts, Buffer ExpertPlace::*part) {
  if (experts.places.empty()) return 0;
  addresses_.clear();
  for (const ExpertPlace& place : experts.places) addresses_.push_back(address(place.*part));
  return stream_.stage(addresses_);
}

}  // namespace ternd::vulkan
