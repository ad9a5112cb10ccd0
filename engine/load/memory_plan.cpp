#include "engine/load/memory_plan.h"

#include <algorithm>

#include "engine/load/expert_placement.h"
#include "kernels/check.h"
#include "kernels/reference/turbo_codec.h"

namespace ternd {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

// A default context shrinks no further than this.
constexpr int kSmallestContext = 512;

// The bookkeeping for each page takes memory whether or not the page is used.
constexpr int64_t kMaxDefaultPages = 1 << 16;
constexpr int64_t kMaxPages = 1 << 24;

// Left free on a GPU for what no plan counts: graphs, a drafter's scratch memory and the padding of
// buffers.
constexpr int64_t kGpuReserveBytes = 512 * kMebibyte;

// Also left free on a GPU that drives a display, for the windows and videos that may yet be opened.
// It applies only to a pool of the default size, and takes at most half of the spare memory, so it
// never keeps a model from starting.
constexpr int64_t kDesktopReserveBytes = 768 * kMebibyte;

std::string mebibytes(int64_t bytes) {
  return fmt::format("{:.{}f} MiB", static_cast<double>(bytes) / kMebibyte,
                     bytes < 10 * kMebibyte ? 3 : 0);
}

int64_t pages_for(int64_t tokens) {
  return tokens / kPageTokens + (tokens % kPageTokens != 0 ? 1 : 0);
}

// The RAM that a pool of the default size leaves free: a tenth of it and at least 1 GiB, but no
// more than half of what the weights leave.
int64_t default_reserve(int64_t available_bytes, int64_t spare_bytes) {
  return std::clamp<int64_t>(spare_bytes / 2, 0, std::max(available_bytes / 10, 1024 * kMebibyte));
}

// The pages that the user's caps allow, if there are any.
std::optional<int64_t> requested_pages(const MemoryNeeds& needs, const MemoryOptions& options,
                                       int least_context) {
  std::optional<int64_t> pages;
  if (options.cache_tokens) {
    if (options.context && *options.cache_tokens < *options.context) {
      throw SettingError(setting::kCacheTokens +
                         fmt::format(" {} is less than the context of {} tokens",
                                     *options.cache_tokens, *options.context));
    }
    pages = needs.pool_pages(pages_for(*options.cache_tokens), options.slots, true);
  }
  if (options.cache_bytes) {
    const int64_t least_pages =
        std::min(needs.pool_pages(pages_for(least_context)), pages.value_or(kMaxPages));
    if (*options.cache_bytes < least_pages * needs.total_page_bytes()) {
      throw SettingError(setting::kCacheMemory +
                         fmt::format(" is {}, but a context of {} tokens takes {}",
                                     mebibytes(*options.cache_bytes), least_context,
                                     mebibytes(least_pages * needs.total_page_bytes())));
    }
    pages = std::min(*options.cache_bytes / needs.total_page_bytes(), pages.value_or(kMaxPages));
  }
  if (pages) return std::min(*pages, kMaxPages);
  return std::nullopt;
}

UserMessage remedy(const MemoryOptions& options, bool weights_fit) {
  if (!weights_fit) return "use a smaller model or quantization";
  if (options.cache_bytes) return "lower " + setting::kCacheMemory;
  if (options.cache_tokens) return "lower " + setting::kCacheTokens;
  if (options.key_type != CacheType::kF16) return "lower " + setting::kContext;
  return "lower " + setting::kContext + ", or use " + setting::kCacheType + " q8_0";
}

// One device's memory, and what the model asks of it.
struct DeviceBudget {
  std::string name;
  int64_t available_bytes = 0;
  int64_t model_bytes = 0;
  int64_t page_bytes = 0;
  std::optional<int64_t> reserve_bytes;  // if unset, the default shrinks to let the model fit
  int64_t tier_bytes = 0;                // of a RAM tier that was asked for
  int64_t desktop_bytes = 0;

  int64_t spare_bytes() const { return available_bytes - model_bytes - reserve_bytes.value_or(0); }

  int64_t default_pages() const {
    if (page_bytes == 0) return kMaxPages;
    const int64_t reserve = reserve_bytes ? 0 : default_reserve(available_bytes, spare_bytes());
    return (spare_bytes() - reserve - tier_bytes - std::min(desktop_bytes, spare_bytes() / 2)) /
           page_bytes;
  }
};

DeviceBudget budget_of(int index, const DeviceMemory& device, const MemoryNeeds& needs,
                       const MemoryOptions& options) {
  const DeviceNeeds& share = needs.devices[index];
  DeviceBudget budget{"RAM", device.available_bytes, share.weight_bytes + share.scratch_bytes,
                      share.page_bytes};
  if (index != kMainDevice && index + 1 == std::ssize(needs.devices)) {
    budget.tier_bytes = options.ram_tier.may_shrink ? 0 : options.ram_tier.bytes;
    if (device.is_allotted) budget.reserve_bytes = 0;
    return budget;
  }
  if (index != kMainDevice && budget.model_bytes == 0) return {};  // a GPU that has no layers
  budget.name = device.info.shares_ram ? "memory" : "the GPU's memory";
  if (needs.devices.size() > 2) budget.name = "the memory of " + device.name;
  if (index == kMainDevice) {
    budget.model_bytes += needs.draft.weight_bytes + needs.draft.scratch_bytes;
    budget.page_bytes += needs.draft.own_page_bytes;
  }
  if (device.info.shares_ram) {
    budget.reserve_bytes = device.is_allotted ? 0 : options.reserve_bytes;
    return budget;
  }
  budget.reserve_bytes = device.available_bytes - usable_bytes(device, options);
  if (device.info.drives_display && !device.is_allotted && !options.reserve_bytes) {
    budget.desktop_bytes = kDesktopReserveBytes;
  }
  return budget;
}

// An integrated GPU and the CPU draw on the same RAM, of which the GPU can reach only a part. What
// it takes is committed at once, so by default its pool leaves half of what is spare.
std::vector<DeviceBudget> budgets_of(std::span<const DeviceMemory> devices,
                                     const MemoryNeeds& needs, const MemoryOptions& options) {
  std::vector<DeviceBudget> budgets;
  for (int index = 0; index < std::ssize(devices); ++index) {
    budgets.push_back(budget_of(index, devices[index], needs, options));
  }
  const DeviceInfo& info = devices[kMainDevice].info;
  if (devices.size() == 1 || !info.shares_ram) return budgets;
  DeviceBudget gpu = budgets[kMainDevice];
  gpu.model_bytes += kGpuBackendBytes;
  DeviceBudget both = gpu;
  both.model_bytes += budgets.back().model_bytes;
  both.page_bytes += budgets.back().page_bytes;
  if (!devices[kMainDevice].is_allotted) both.desktop_bytes = both.available_bytes;
  return {both, {"the RAM that the GPU can reach", info.bytes, gpu.model_bytes, gpu.page_bytes, 0}};
}

void check_fits(const DeviceBudget& budget, int64_t pages, const MemoryNeeds& needs,
                const MemoryOptions& options) {
  const int64_t spare = budget.spare_bytes();
  if (spare >= 0 && (budget.page_bytes == 0 || spare / budget.page_bytes >= pages)) return;
  const std::string reserved =
      budget.reserve_bytes > 0
          ? fmt::format(", of which {} is reserved", mebibytes(*budget.reserve_bytes))
          : "";
  throw DoesNotFit(
      fmt::format("the model does not fit in {}: it needs {}, and {} for a cache of {} tokens, but "
                  "{} is available{}",
                  budget.name, mebibytes(budget.model_bytes), mebibytes(pages * budget.page_bytes),
                  needs.token_pages_in(pages) * kPageTokens, mebibytes(budget.available_bytes),
                  reserved),
      remedy(options, budget.available_bytes > budget.model_bytes) +
          (needs.draft.weight_bytes > 0 ? ", or do without the draft" : ""));
}

// Some devices hold a pool in one allocation, whose size is limited.
int64_t pages_in_one_allocation(std::span<const DeviceMemory> devices, const MemoryNeeds& needs,
                                int64_t least_pages, const MemoryOptions& options) {
  int64_t pages = kMaxPages;
  for (int index = 0; index < std::ssize(devices); ++index) {
    const int64_t largest = devices[index].info.largest_allocation;
    const int64_t page_bytes = std::max(needs.devices[index].page_bytes,
                                        index == kMainDevice ? needs.draft.own_page_bytes : 0);
    if (largest == 0 || page_bytes == 0) continue;
    pages = std::min(pages, largest / page_bytes);
    if (pages >= least_pages) continue;
    throw DoesNotFit(
        fmt::format("a cache of {} tokens takes {}, but the GPU allows only {} in one allocation",
                    needs.token_pages_in(least_pages) * kPageTokens,
                    mebibytes(least_pages * page_bytes), mebibytes(largest)),
        remedy(options, true));
  }
  return pages;
}

StatePlan plan_model_state(const ModelSpec& model, const MemoryOptions& options,
                           const DeviceLayout& layout, const DraftNeeds& draft) {
  const int stages = static_cast<int>(layout.stages.size());
  std::vector<StateNeed> needs = state_needs(model, options, draft);
  for (int index = 0; index < std::ssize(needs); ++index) {
    needs[index].stage = index < model.layer_count() ? layout.stage_of(index) : stages - 1;
  }
  return plan_state(needs, stages);
}

// What some sequences take beside the pages of their tokens.
struct SequenceExtras {
  SequenceExtras(const MemoryNeeds& needs, int64_t sequences, bool has_snapshots)
      : pages(sequences * (needs.sequence_pages() + (has_snapshots ? needs.snapshot_pages() : 0))),
        window_blocks(sequences * (needs.state.window.step_blocks(needs.layout.step_tokens) +
                                   (has_snapshots ? needs.state.window.earlier_blocks() : 0))) {}

  int64_t pages;
  int64_t window_blocks;  // at most, since no page of tokens has more than one
};

}  // namespace

int64_t MemoryNeeds::pool_pages(int64_t token_pages, int sequences, bool has_snapshots) const {
  const SequenceExtras extras(*this, sequences, has_snapshots);
  return token_pages + extras.pages +
         state.window.pages * std::min(token_pages, extras.window_blocks);
}

int64_t MemoryNeeds::token_pages_in(int64_t pool, int sequences, bool has_snapshots) const {
  const SequenceExtras extras(*this, sequences, has_snapshots);
  const int64_t left = pool - extras.pages;
  return std::max(left / (state.window.pages + 1),
                  left - state.window.pages * extras.window_blocks);
}

std::vector<std::string> memory_names(std::span<const DeviceMemory> devices) {
  std::vector<std::string> names;
  for (const DeviceMemory& device : devices) names.push_back(device.name);
  return names;
}

MemoryLimit memory_limit(const DeviceMemory& device, std::optional<int64_t> reserve_bytes) {
  const int64_t available = device.available_bytes;
  if (reserve_bytes) return {available - *reserve_bytes};
  if (device.info.shares_ram) return {available, default_reserve(available, available)};
  return {available - kGpuReserveBytes + kGpuBackendBytes,
          device.info.drives_display ? kDesktopReserveBytes : 0};
}

int largest_step(const ModelSpec& model, const DeviceInfo& device) {
  constexpr int kPictureRows = 512;
  return std::max(device.step_tokens, model.joins_media() ? kPictureRows : 0);
}

StateNeed state_need(const LayerSpec& layer, const MemoryOptions& options) {
  TERND_CHECK(is_cache_pair(options.key_type, options.value_type));
  if (const DeltaNetSpec* delta_net = layer.delta_net()) return {.blocks = delta_net->blocks()};
  const AttentionSpec& attention = *layer.attention();
  if (attention.cache_layer) return {};
  if (is_turbo(options.value_type) && !turbo::HeadRotation::exists(attention.head_size)) {
    throw SettingError(fmt::format("a {} cache cannot hold heads of {} values; use ",
                                   cache_type_name(options.value_type), attention.head_size) +
                       setting::kCacheType + " q8_0");
  }
  return {.cache = {attention.kv_heads, attention.head_size, options.key_type, options.value_type},
          .window = options.frees_windows ? attention.window : 0};
}

std::vector<StateNeed> state_needs(const ModelSpec& model, const MemoryOptions& options,
                                   const DraftNeeds& draft) {
  std::vector<StateNeed> needs;
  for (const LayerSpec& layer : model.layers) needs.push_back(state_need(layer, options));
  needs.insert(needs.end(), draft.shared_state.begin(), draft.shared_state.end());
  return needs;
}

int64_t usable_bytes(const DeviceMemory& card, const MemoryOptions& options) {
  return card.available_bytes -
         (card.is_allotted ? kGpuBackendBytes : options.reserve_bytes.value_or(kGpuReserveBytes));
}

int64_t stage_scratch_bytes(const ModelSpec& model, const Stage& stage, int step_tokens,
                            int verified_rows, const DraftNeeds& draft) {
  const int64_t taps = std::ranges::count_if(draft.taps, [&](int layer) {
    return stage.device != kMainDevice && layer >= stage.first_layer && layer < stage.end_layer();
  });
  return Transformer::scratch_bytes(model, stage, step_tokens, verified_rows) +
         taps * Rows{{}, step_tokens, model.width}.bytes();
}

int64_t tensor_bytes(const gguf::File& file, const TensorSpec& spec, bool is_unpacked) {
  const gguf::Tensor* tensor = file.find_tensor(spec.gguf_name);
  if (tensor == nullptr) return 0;
  const WeightFormat& format = weight_format(tensor->type);
  const int64_t weights = std::ssize(tensor->data) / format.block_bytes * format.block_weights;
  return is_unpacked ? format.memory_row_bytes(weights) : format.compact_row_bytes(weights);
}

int64_t weight_bytes(const gguf::File& file, const ModelSpec& model) {
  int64_t bytes = 0;
  for (const TensorSpec& tensor : model.tensors) bytes += tensor_bytes(file, tensor);
  return bytes;
}

int64_t decode_bytes(const gguf::File& file, const ModelSpec& model, bool is_unpacked) {
  const bool is_tied = has_tied_head(file);
  int64_t bytes = 0;
  for (const TensorSpec& tensor : model.tensors) {
    if (tensor.role == TensorRole::kLayerInputTable) continue;
    if (tensor.kind() == TensorKind::kExperts) {
      const ExpertsSpec& experts = model.layers[tensor.layer].feed_forward.experts;
      bytes += tensor_bytes(file, tensor, is_unpacked) / experts.count * experts.used;
    } else if (tensor.role == TensorRole::kEmbedding ? is_tied
                                                     : tensor.kind() != TensorKind::kVector) {
      bytes += tensor_bytes(file, tensor, is_unpacked);
    }
  }
  return bytes;
}

MemoryNeeds memory_needs(const gguf::File& file, const ModelSpec& model,
                         const MemoryOptions& options, const DeviceLayout& layout, bool verifies,
                         const DraftNeeds& draft) {
  const int step_tokens = layout.step_tokens;
  MemoryNeeds needs{
      .devices = std::vector<DeviceNeeds>(layout.devices),
      .state = plan_model_state(model, options, layout, draft),
      .verified_rows = verifies ? Transformer::most_verified_rows(model, step_tokens) : 0,
      .draft = draft,
      .layout = layout};
  for (const TensorSpec& tensor : layout.tensors_of(model)) {
    DeviceNeeds& device = needs.devices[layout.device_of(tensor)];
    device.weight_bytes += tensor_bytes(file, tensor);
    device.unpacking_bytes += tensor_bytes(file, tensor, true) - tensor_bytes(file, tensor);
  }
  for (size_t index = 0; index < layout.stages.size(); ++index) {
    const Stage& stage = layout.stages[index];
    DeviceNeeds& device = needs.devices[stage.device];
    device.page_bytes += needs.state.stage_page_bytes[index];
    device.scratch_bytes +=
        stage_scratch_bytes(model, stage, step_tokens, needs.verified_rows, draft);
    if (stage.remote_expert_layers == 0) continue;
    needs.devices[stage.expert_device].scratch_bytes +=
        Transformer::remote_expert_scratch_bytes(model, step_tokens);
  }
  for (const DeviceNeeds& device : needs.devices) {
    needs.weight_bytes += device.weight_bytes;
    needs.scratch_bytes += device.scratch_bytes;
  }
  count_expert_caches(file, model, needs);
  return needs;
}

MemoryPlan plan_memory(const MemoryNeeds& needs, int trained_context, const MemoryOptions& options,
                       std::span<const DeviceMemory> devices) {
  const int wanted_context = options.context.value_or(trained_context);
  const int least_context = options.context.value_or(std::min(trained_context, kSmallestContext));
  const std::optional<int64_t> requested = requested_pages(needs, options, least_context);
  const int64_t least_pages = requested.value_or(needs.pool_pages(pages_for(least_context)));

  int64_t pages =
      requested.value_or(std::max(kMaxDefaultPages, needs.pool_pages(pages_for(wanted_context))));
  for (const DeviceBudget& budget : budgets_of(devices, needs, options)) {
    check_fits(budget, least_pages, needs, options);
    pages = std::clamp(budget.default_pages(), least_pages, pages);
  }
  pages = std::min(pages, pages_in_one_allocation(devices, needs, least_pages, options));
  const int64_t context_pages = std::min(needs.token_pages_in(pages),
                                         pages_for(options.cache_tokens.value_or(wanted_context)));
  return {
      .needs = needs,
      .context = static_cast<int>(std::min<int64_t>(wanted_context, context_pages * kPageTokens)),
      .pages = static_cast<int>(pages),
      .least_pages = static_cast<int>(least_pages),
      .memory_names = memory_names(devices)};
}

std::optional<MemoryPlan> plan_unpacked(const MemoryPlan& plan, int trained_context,
                                        const MemoryOptions& options,
                                        std::span<const DeviceMemory> devices) {
  const int cpu = static_cast<int>(devices.size()) - 1;
  const int ram = devices[kMainDevice].info.shares_ram ? kMainDevice : cpu;
  const DeviceBudget budget = budgets_of(devices, plan.needs, options)[ram];
  MemoryNeeds needs = plan.needs;
  const int64_t more = std::exchange(needs.devices[cpu].unpacking_bytes, 0);
  const int64_t left =
      budget.spare_bytes() - budget.tier_bytes - plan.least_pages * budget.page_bytes;
  if (left < kUnpackingMargin * more) return std::nullopt;

  needs.devices[cpu].weight_bytes += more;
  needs.weight_bytes += more;
  MemoryPlan unpacked = plan_memory(needs, trained_context, options, devices);
  if (unpacked.context < std::min(plan.context, kUsefulContext)) return std::nullopt;
  if (ram != kMainDevice) {
    unpacked.ram_tier_pages = plan_ram_tier(unpacked, options.ram_tier, budget.available_bytes);
  }
  return unpacked;
}

void check_weights_fit(const MemoryNeeds& needs, const MemoryOptions& options,
                       std::span<const DeviceMemory> devices, int device) {
  const DeviceBudget budget = budget_of(device, devices[device], needs, options);
  if (budget.spare_bytes() >= 0) return;
  throw DoesNotFit(
      fmt::format("the model does not fit in {}: it needs {}, but {} is available", budget.name,
                  mebibytes(budget.model_bytes),
                  mebibytes(std::max<int64_t>(0, budget.model_bytes + budget.spare_bytes()))),
      remedy(options, false));
}

// The tier is pinned, so the system can never take it back. By default it takes at most half
// of the RAM that the model leaves.
int plan_ram_tier(const MemoryPlan& plan, const RamTierSize& size, int64_t ram_bytes) {
  const DeviceNeeds& cpu = plan.needs.devices.back();
  const int64_t page_bytes = plan.needs.state.page_bytes;
  const int64_t spare_bytes =
      ram_bytes - cpu.weight_bytes - cpu.scratch_bytes - plan.pages * cpu.page_bytes;
  if (size.may_shrink) {
    const int64_t bytes = std::min(size.bytes, spare_bytes / 2);
    return static_cast<int>(std::min(bytes / page_bytes, kMaxDefaultPages));
  }
  if (size.bytes > spare_bytes) {
    throw SettingError(setting::kRamTier + fmt::format(" is {}, but only {} of RAM is available",
                                                       mebibytes(size.bytes),
                                                       mebibytes(spare_bytes)));
  }
  return static_cast<int>(std::min(size.bytes / page_bytes, kMaxPages));
}

}  // namespace ternd
