#include "engine/model/memory_plan.h"

#include <algorithm>
#include <string>

#include "engine/error.h"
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
  int64_t bytes = 0;
  for (const gguf::Tensor& tensor : file.tensors()) {
    if (!config.is_tensor_of(part, tensor.name)) continue;
    const WeightFormat& format = weight_format(tensor.type);
    bytes += format.memory_row_bytes(std::ssize(tensor.data) / format.block_bytes *
                                     format.block_weights);
  }
  return bytes;
}

MemoryNeeds memory_needs(const gguf::File& file, const ModelConfig& config,
                         const MemoryOptions& options, bool verifies, const DraftNeeds& draft) {
  const KvLayout layout = kv_layout(config, options);
  const int verified_rows = verifies ? Transformer::most_verified_rows(config) : 0;
  MemoryNeeds needs{
      .weight_bytes = weight_bytes(file, config, ModelPart::kTrunk),
      .scratch_bytes = Transformer::scratch_bytes(config, verified_rows),
      .page_bytes = config.attention_layers() * layout.bytes() + draft.guest_page_bytes,
      .verified_rows = verified_rows,
      .draft = draft};
  if (layout.is_turbo()) needs.page_bytes = std::max(needs.page_bytes, layout.precise_tile_bytes());
  if (const int64_t blocks =
          int64_t{config.recurrent_layers()} * config.delta_net.blocks() + draft.guest_state_blocks;
      blocks > 0) {
    needs.page_bytes = std::max(needs.page_bytes, kStateBlockBytes);
    needs.state_pages = static_cast<int>(divide_up(blocks, needs.page_bytes / kStateBlockBytes));
  }
  if (layout.is_turbo()) {
    needs.lead_pages = 1;
    needs.tail_pages =
        static_cast<int>(divide_up<int64_t>(int64_t{config.attention_layers()} * layout.tiles(),
                                            needs.page_bytes / layout.precise_tile_bytes()));
  }
  return needs;
}

MemoryPlan plan_memory(const MemoryNeeds& needs, const ModelConfig& config,
                       const MemoryOptions& options, int64_t available_bytes) {
  const int wanted_context = options.context.value_or(config.context);
  const int least_context = options.context.value_or(std::min(config.context, kSmallestContext));
  const std::optional<int64_t> requested = requested_pages(needs, options, least_context);
  const int64_t least_pages = requested.value_or(pages_for(least_context) + needs.sequence_pages());

  const int64_t model_bytes = needs.weight_bytes + needs.scratch_bytes + needs.draft.weight_bytes +
                              needs.draft.scratch_bytes;
  const int64_t spare_bytes = available_bytes - model_bytes - options.reserve_bytes.value_or(0);
  if (spare_bytes / needs.total_page_bytes() < least_pages) {
    const std::string reserved =
        options.reserve_bytes
            ? fmt::format(", of which {} is reserved", mebibytes(*options.reserve_bytes))
            : "";
    fail(
        "the model does not fit in memory: it needs {}, and {} for a cache of {} tokens, but {} is "
        "available{}; {}{}",
        mebibytes(model_bytes), mebibytes(least_pages * needs.total_page_bytes()),
        (least_pages - needs.sequence_pages()) * kPageTokens, mebibytes(available_bytes), reserved,
        remedy(options, available_bytes > model_bytes),
        needs.draft.weight_bytes > 0 ? ", or do without the draft" : "");
  }

  int64_t pages = least_pages;
  if (!requested) {
    const int64_t reserve =
        options.reserve_bytes ? 0 : default_reserve(available_bytes, spare_bytes);
    const int64_t most_pages =
        std::max(kMaxDefaultPages, pages_for(wanted_context) + needs.sequence_pages());
    pages = std::clamp((spare_bytes - reserve) / needs.total_page_bytes(), least_pages, most_pages);
  }
  const int64_t context_pages = std::min(pages - needs.sequence_pages(),
                                         pages_for(options.cache_tokens.value_or(wanted_context)));
  return {
      .needs = needs,
      .context = static_cast<int>(std::min<int64_t>(wanted_context, context_pages * kPageTokens)),
      .pages = static_cast<int>(pages)};
}

}  // namespace ternd
