#include "engine/load/memory_plan.h"

#include <algorithm>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "engine/model/transformer.h"
#include "kernels/reference/turbo_codec.h"

namespace ternd {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

// A default context shrinks no further than this.
constexpr int kSmallestContext = 512;

// The bookkeeping for each page takes memory whether or not the page is used.
constexpr int64_t kMaxDefaultPages = 1 << 16;
constexpr int64_t kMaxPages = 1 << 24;

// For what no plan counts: graphs, a drafter's scratch memory and the padding of buffers.
constexpr int64_t kGpuReserveBytes = 512 * kMebibyte;

// Beyond that, for the windows and videos that a desktop may yet open. Only a default pool
// leaves it, and then out of half its room at most, so it never keeps a model from starting.
constexpr int64_t kDesktopReserveBytes = 768 * kMebibyte;

std::string mebibytes(int64_t bytes) {
  return fmt::format("{:.{}f} MiB", static_cast<double>(bytes) / kMebibyte,
                     bytes < 10 * kMebibyte ? 3 : 0);
}

int64_t pages_for(int64_t tokens) {
  return tokens / kPageTokens + (tokens % kPageTokens != 0 ? 1 : 0);
}

// A tenth of the machine and at least 1 GiB, but half at most of what the weights leave.
int64_t default_reserve(int64_t available_bytes, int64_t spare_bytes) {
  return std::clamp<int64_t>(spare_bytes / 2, 0, std::max(available_bytes / 10, 1024 * kMebibyte));
}

// The pages that the user's caps allow, if there are any.
std::optional<int64_t> requested_pages(const MemoryNeeds& needs, const MemoryOptions& options,
                                       int least_context) {
  std::optional<int64_t> pages;
  if (options.cache_tokens) {
    if (options.context && *options.cache_tokens < *options.context) {
      fail("--kv-cache-tokens {} is less than the context of {} tokens", *options.cache_tokens,
           *options.context);
    }
    pages = pages_for(*options.cache_tokens) +
            int64_t{options.slots} * (needs.sequence_pages() + needs.snapshot_pages());
  }
  if (options.cache_bytes) {
    const int64_t least_pages =
        std::min(pages_for(least_context) + needs.sequence_pages(), pages.value_or(kMaxPages));
    if (*options.cache_bytes < least_pages * needs.total_page_bytes()) {
      fail("--cache-memory is {}, but a context of {} tokens takes {}",
           mebibytes(*options.cache_bytes), least_context,
           mebibytes(least_pages * needs.total_page_bytes()));
    }
    pages = std::min(*options.cache_bytes / needs.total_page_bytes(), pages.value_or(kMaxPages));
  }
  if (pages) return std::min(*pages, kMaxPages);
  return std::nullopt;
}

std::string remedy(const MemoryOptions& options, bool weights_fit) {
  if (!weights_fit) return "use a smaller model or quantization";
  if (options.cache_bytes) return "lower --cache-memory";
  if (options.cache_tokens) return "lower --kv-cache-tokens";
  return options.key_type == CacheType::kF16 ? "lower -c, or use --kv-cache-type q8_0" : "lower -c";
}

// One memory, and what the model asks of it.
struct DeviceMemory {
  std::string_view name;
  int64_t available_bytes = 0;
  int64_t model_bytes = 0;
  int64_t page_bytes = 0;
  std::optional<int64_t> reserve_bytes;  // the default gives way to the least that a model needs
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

// The main device's first.
std::vector<DeviceMemory> list_rooms(const MemoryNeeds& needs, const MemoryOptions& options,
                                     int64_t ram_bytes, std::optional<int64_t> gpu_bytes) {
  const int64_t model_bytes = needs.weight_bytes + needs.scratch_bytes + needs.draft.weight_bytes +
                              needs.draft.scratch_bytes;
  if (!gpu_bytes) {
    return {{"memory", ram_bytes, model_bytes, needs.total_page_bytes(), options.reserve_bytes}};
  }
  const DeviceMemory ram{.name = "RAM",
                         .available_bytes = ram_bytes,
                         .model_bytes = needs.cpu.weight_bytes + needs.cpu.scratch_bytes,
                         .page_bytes = needs.cpu.page_bytes,
                         .tier_bytes = options.ram_tier.may_shrink ? 0 : options.ram_tier.bytes};
  const DeviceMemory gpu{.name = "the GPU's memory",
                         .available_bytes = *gpu_bytes,
                         .model_bytes = model_bytes - ram.model_bytes,
                         .page_bytes = needs.total_page_bytes() - ram.page_bytes,
                         .reserve_bytes = options.reserve_bytes.value_or(kGpuReserveBytes),
                         .desktop_bytes = options.gpu_drives_display && !options.reserve_bytes
                                              ? kDesktopReserveBytes
                                              : 0};
  return {gpu, ram};
}

void check_room(const DeviceMemory& room, int64_t pages, const MemoryNeeds& needs,
                const MemoryOptions& options) {
  const int64_t spare_bytes = room.spare_bytes();
  if (spare_bytes >= 0 && (room.page_bytes == 0 || spare_bytes / room.page_bytes >= pages)) return;
  const std::string reserved =
      room.reserve_bytes ? fmt::format(", of which {} is reserved", mebibytes(*room.reserve_bytes))
                         : "";
  throw DoesNotFit(
      fmt::format("the model does not fit in {}: it needs {}, and {} for a cache of {} tokens, but "
                  "{} is available{}",
                  room.name, mebibytes(room.model_bytes), mebibytes(pages * room.page_bytes),
                  (pages - needs.sequence_pages()) * kPageTokens, mebibytes(room.available_bytes),
                  reserved),
      remedy(options, room.available_bytes > room.model_bytes) +
          (needs.draft.weight_bytes > 0 ? ", or do without the draft" : ""));
}

template <typename Counts>
int64_t sum_tensor_bytes(const gguf::File& file, const Counts& counts) {
  int64_t bytes = 0;
  for (const gguf::Tensor& tensor : file.tensors()) {
    if (!counts(tensor.name)) continue;
    const WeightFormat& format = weight_format(tensor.type);
    bytes += format.memory_row_bytes(std::ssize(tensor.data) / format.block_bytes *
                                     format.block_weights);
  }
  return bytes;
}

// What some layers, and any MTP head that is their guest, keep in a pool.
struct PoolContent {
  PoolContent(const ModelConfig& part, const KvLayout& layout, const DraftNeeds& guest)
      : cache_bytes(part.attention_layers() * layout.bytes() + guest.shared_page_bytes),
        state_blocks(int64_t{part.recurrent_layers()} * part.delta_net.blocks() +
                     guest.shared_state_blocks),
        precise_tiles(layout.is_turbo() ? int64_t{part.attention_layers()} * layout.tiles() : 0),
        tile_bytes(layout.precise_tile_bytes()) {}

  // The smallest page with which a state and a tail take no more than so many pages.
  int64_t page_bytes(int64_t state_pages, int64_t tail_pages) const {
    const auto each = [](int64_t items, int64_t pages) {
      return items > 0 ? divide_up(items, pages) : 0;
    };
    return std::max({cache_bytes, each(state_blocks, state_pages) * kStateBlockBytes,
                     each(precise_tiles, tail_pages) * tile_bytes});
  }

  int64_t cache_bytes;
  int64_t state_blocks;
  int64_t precise_tiles;
  int64_t tile_bytes;
};

// A split changes no count of pages, so the scheduler cannot tell that there is one.
void plan_pages(const ModelConfig& config, const KvLayout& layout, MemoryNeeds& needs) {
  const PoolContent whole(config, layout, needs.draft);
  const int64_t page_bytes = whole.page_bytes(whole.state_blocks, whole.precise_tiles);
  const auto pages = [&](int64_t items, int64_t item_bytes) {
    return items > 0 ? static_cast<int>(divide_up(items, page_bytes / item_bytes)) : 0;
  };
  needs.state_pages = pages(whole.state_blocks, kStateBlockBytes);
  needs.tail_pages = pages(whole.precise_tiles, whole.tile_bytes);
  needs.lead_pages = layout.is_turbo() ? 1 : 0;

  const PoolContent cpu(needs.layout.cpu_part(config), layout, {});
  const PoolContent main(needs.layout.main_part(config), layout, needs.draft);
  needs.cpu.page_bytes = cpu.page_bytes(needs.state_pages, needs.tail_pages);
  needs.page_bytes = needs.cpu.page_bytes + main.page_bytes(needs.state_pages, needs.tail_pages);
}

int64_t cpu_scratch_bytes(const ModelConfig& config, const DeviceLayout& layout,
                          int verified_rows) {
  int64_t bytes =
      layout.has_experts_apart() ? RamExperts::scratch_bytes(config, layout.step_tokens) : 0;
  if (layout.cpu_layers > 0) {
    bytes += Transformer::scratch_bytes(layout.cpu_part(config), layout.step_tokens, verified_rows);
  }
  return bytes;
}

}  // namespace

KvLayout kv_layout(const ModelConfig& config, const MemoryOptions& options) {
  const KvLayout layout{config.kv_heads, config.head_size, options.key_type, options.value_type};
  if (!layout.is_turbo() && !is_turbo(layout.key_type)) return layout;
  if (layout.key_type != layout.value_type && layout.key_type != CacheType::kQ8_0) {
    fail("{} keys cannot go with {} values: give both one type, or turbo values q8_0 keys",
         cache_type_name(layout.key_type), cache_type_name(layout.value_type));
  }
  if (!turbo::HeadRotation::exists(layout.head_size)) {
    fail("a {} cache cannot hold heads of {} values; use --kv-cache-type q8_0",
         cache_type_name(layout.value_type), layout.head_size);
  }
  return layout;
}

int64_t weight_bytes(const gguf::File& file, const ModelConfig& config, ModelPart part) {
  return sum_tensor_bytes(file,
                          [&](std::string_view name) { return config.is_tensor_of(part, name); });
}

MemoryNeeds memory_needs(const gguf::File& file, const ModelConfig& config,
                         const MemoryOptions& options, bool verifies, const DraftNeeds& draft,
                         const DeviceLayout& layout) {
  const int verified_rows =
      verifies ? Transformer::most_verified_rows(config, layout.step_tokens) : 0;
  const CpuNeeds cpu{.weight_bytes = sum_tensor_bytes(
                         file, [&](std::string_view name) { return layout.leaves_on_cpu(name); }),
                     .scratch_bytes = cpu_scratch_bytes(config, layout, verified_rows)};
  MemoryNeeds needs{.weight_bytes = weight_bytes(file, config, ModelPart::kTrunk),
                    .scratch_bytes = cpu.scratch_bytes +
                                     Transformer::scratch_bytes(layout.main_part(config),
                                                                layout.step_tokens, verified_rows),
                    .verified_rows = verified_rows,
                    .draft = draft,
                    .layout = layout,
                    .cpu = cpu};
  plan_pages(config, kv_layout(config, options), needs);
  return needs;
}

MemoryPlan plan_memory(const MemoryNeeds& needs, const ModelConfig& config,
                       const MemoryOptions& options, int64_t ram_bytes,
                       std::optional<int64_t> gpu_bytes) {
  const int wanted_context = options.context.value_or(config.context);
  const int least_context = options.context.value_or(std::min(config.context, kSmallestContext));
  const std::optional<int64_t> requested = requested_pages(needs, options, least_context);
  const int64_t least_pages = requested.value_or(pages_for(least_context) + needs.sequence_pages());

  int64_t pages = requested.value_or(
      std::max(kMaxDefaultPages, pages_for(wanted_context) + needs.sequence_pages()));
  const std::vector<DeviceMemory> rooms = list_rooms(needs, options, ram_bytes, gpu_bytes);
  for (const DeviceMemory& room : rooms) {
    check_room(room, least_pages, needs, options);
    pages = std::clamp(room.default_pages(), least_pages, pages);
  }
  const int64_t context_pages = std::min(pages - needs.sequence_pages(),
                                         pages_for(options.cache_tokens.value_or(wanted_context)));
  return {
      .needs = needs,
      .context = static_cast<int>(std::min<int64_t>(wanted_context, context_pages * kPageTokens)),
      .pages = static_cast<int>(pages)};
}

// The tier is pinned, so the system can never take it back: a default leaves half of the RAM.
int plan_ram_tier(const MemoryPlan& plan, const RamTierSize& size, int64_t ram_bytes) {
  const MemoryNeeds& needs = plan.needs;
  const int64_t spare_bytes = ram_bytes - needs.cpu.weight_bytes - needs.cpu.scratch_bytes -
                              plan.pages * needs.cpu.page_bytes;
  if (size.may_shrink) {
    const int64_t bytes = std::min(size.bytes, spare_bytes / 2);
    return static_cast<int>(std::min(bytes / needs.page_bytes, kMaxDefaultPages));
  }
  if (size.bytes > spare_bytes) {
    fail("--cache-ram is {}, but only {} of RAM is available", mebibytes(size.bytes),
         mebibytes(spare_bytes));
  }
  return static_cast<int>(std::min(size.bytes / needs.page_bytes, kMaxPages));
}

}  // namespace ternd
