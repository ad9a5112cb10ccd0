#include "server/metrics/engine_series.h"

#include <algorithm>

#include "kernels/types.h"
#include "server/base/version.h"

namespace ternd::metrics {
namespace {

void total(const Scope& in, const char* name, const char* help, int64_t value) {
  in.counter(name, help).Increment(static_cast<double>(value));
}

void level(const Scope& in, const char* name, const char* help, double value) {
  in.gauge(name, help).Set(value);
}

void add_cache_usage(const Scope& in, const char* name, const EngineStats& engine) {
  level(in, name, "Share of the pages held by unfinished sequences, from 0 to 1.",
        static_cast<double>(engine.pages_in_use) / std::max(engine.pages, 1));
}

void add_step_sizes(const Scope& in, const char* name, const EngineStats& engine) {
  Buckets bounds(engine.steps_by_size.size() - 1);
  for (size_t i = 0; i < bounds.size(); ++i) bounds[i] = 1 << i;
  in.histogram(name, "Tokens in a step.", bounds)
      .ObserveMultiple({engine.steps_by_size.begin(), engine.steps_by_size.end()},
                       static_cast<double>(engine.computed_tokens));
}

void add_drafts(const Scope& in, const EngineStats& engine) {
  total(in, "spec_decode_num_draft_tokens_total", "Tokens drafted.", engine.drafted_tokens);
  total(in, "spec_decode_num_accepted_tokens_total", "Drafted tokens that were right.",
        engine.accepted_tokens);
}

// `stats` are those of one tenant, or of the whole engine.
template <typename Stats>
void add_load(const Scope& in, const Stats& stats) {
  level(in, "num_requests_running", "Sequences that hold a slot.", stats.running);
  level(in, "num_requests_waiting", "Sequences queued or paused.", stats.waiting);
  total(in, "num_preemptions_total", "Sequences paused for lack of pages.", stats.preemptions);
  total(in, "prefix_cache_queries_total", "Tokens looked up in the prefix cache.",
        stats.cache_query_tokens);
  total(in, "prefix_cache_hits_total", "Tokens found in the prefix cache.", stats.cache_hit_tokens);
}

void add_share(const Scope& in, const TenantStats& tenant) {
  total(in, "served_tokens_total", "Tokens counted against a tenant's share of the engine.",
        tenant.served_tokens);
  total(in, "slot_handovers_total", "Sequences paused to give another owner a turn.",
        tenant.slot_handovers);
  level(in, "cache_held_pages", "Pages that a tenant holds, in use or cached.", tenant.pages);
  level(in, "cache_ram_held_pages", "Pages that a tenant holds in the RAM tier.",
        tenant.host_pages);
}

void add_host_tier(const Scope& in, const HostTierStats& tier) {
  const auto pages = [&](const char* state, int count) {
    level(in.with("state", state), "cache_ram_pages", "Pages of the RAM tier.", count);
  };
  pages("in_use", tier.pages_in_use);
  pages("cached", tier.pages_cached);
  pages("free", tier.pages - tier.pages_in_use - tier.pages_cached);
  total(in, "cache_ram_saved_pages_total", "Pages copied to RAM.", tier.pages_saved);
  total(in, "cache_ram_loaded_pages_total", "Pages copied back from RAM.", tier.pages_loaded);
  total(in, "cache_ram_evicted_pages_total", "Pages dropped from RAM.", tier.pages_evicted);
}

void add_cache(const Scope& in, const EngineStats& engine, int64_t page_bytes) {
  add_cache_usage(in, "kv_cache_usage_ratio", engine);
  level(in, "kv_cache_capacity_tokens", "Tokens that the pool of pages can hold.",
        static_cast<double>(engine.pages) * kPageTokens);
  level(in, "kv_cache_token_bytes", "Memory that one token's keys and values take.",
        static_cast<double>(page_bytes) / kPageTokens);

  const auto pages = [&](const char* state, int count) {
    level(in.with("state", state), "cache_pages", "Pages of the KV cache.", count);
  };
  pages("in_use", engine.pages_in_use);
  pages("cached", engine.pages_cached);
  pages("free", engine.pages - engine.pages_in_use - engine.pages_cached);
  add_host_tier(in, engine.host_tier);
  total(in, "cache_disk_hit_tokens_total", "Tokens found in the disk tier.",
        engine.disk_hit_tokens);

  const auto missed = [&](const char* cause, int64_t tokens) {
    total(in.with("cause", cause), "prefix_cache_misses_total",
          "Tokens not found in the prefix cache.", tokens);
  };
  missed("unseen", engine.cache_misses.unseen);
  missed("evicted", engine.cache_misses.evicted);
  missed("no_snapshot", engine.cache_misses.no_snapshot);
  missed("last_page", engine.cache_misses.last_page);
  missed("bypassed", engine.cache_misses.bypassed);
}

void add_pictures(const Scope& in, const PictureStats& pictures) {
  total(in, "image_parts_encoded_total", "Pictures, or tiles of them, that the projector encoded.",
        pictures.encoded);
  total(in, "image_parts_cached_total", "Pictures, or tiles of them, that were found in the cache.",
        pictures.cached);
  in.counter("image_encoding_seconds_total", "The engine's time in the projector.")
      .Increment(pictures.encoding_seconds);
}

void add_expert_cache(const Scope& in, const ExpertCacheStats& cache) {
  level(in, "expert_cache_bytes", "The GPUs' memory for experts that are kept in RAM.",
        static_cast<double>(cache.bytes));
  total(in, "expert_cache_hits_total", "Experts that a step found on the GPU.", cache.hits);
  total(in, "expert_cache_misses_total", "Experts that a step took from RAM.", cache.misses);
  total(in, "expert_cache_copied_bytes_total", "Bytes of experts copied to the GPU.",
        cache.copied_bytes);
}

void add_work(const Scope& in, const EngineStats& engine) {
  level(in, "step_age_seconds", "How long the present step has run; 0 when idle.",
        engine.step_age_seconds);
  total(in, "steps_total", "Engine steps.", engine.steps);
  total(in, "computed_tokens_total", "Tokens run through the model.", engine.computed_tokens);
  total(in, "recomputed_tokens_total", "Tokens computed again after a pause.",
        engine.recomputed_tokens);
  total(in, "cancellations_total", "Sequences cancelled by a disconnect.", engine.cancellations);
  add_step_sizes(in, "iteration_tokens", engine);
  add_drafts(in, engine);
}

void add_vllm_aliases(const Scope& in, const EngineStats& engine) {
  add_cache_usage(in, "gpu_cache_usage_perc", engine);
  add_step_sizes(in, "iteration_tokens_total", engine);
  add_drafts(in, engine);
  level(in.with("block_size", std::to_string(kPageTokens))
            .with("num_gpu_blocks", std::to_string(engine.pages)),
        "cache_config_info", "The size and number of pages, as labels.", 1);
}

void add_residency(const Scope& in, const ModelSample& model) {
  level(in, "model_loaded", "Whether the model is in memory.", model.loaded ? 1 : 0);
  level(in, "model_load_failing", "Whether the last attempt to load it failed.",
        model.has_failed ? 1 : 0);
  level(in, "model_memory_bytes", "Its part of the memory budget, while it is loaded.",
        static_cast<double>(model.memory_bytes));
  level(in, "model_requests_waiting", "Requests that wait for it to be loaded.", model.waiting);
  total(in, "model_loads_total", "Times that it was loaded.", model.loads);
  total(in, "model_load_failures_total", "Times that it could not be loaded.", model.load_failures);
}

void add_build(const Scope& in, const LoadedSample& model) {
  level(in.with("version", version_number())
            .with("commit", version_commit())
            .with("device", model.options.device)
            .with("key_type", model.options.key_type)
            .with("value_type", model.options.value_type),
        "build_info", "The version, the device and the cache's types, as labels.", 1);
  level(in, "same_bits", "Whether a reply is independent of its batch on this device.",
        model.same_bits ? 1 : 0);
}

}  // namespace

void add_model_series(const Scopes& in, const ModelSample& model, const MetricAliases& also_as) {
  add_residency(in.ternd, model);
  if (!model.loaded) return;
  add_build(in.ternd, *model.loaded);
  const EngineStats& engine = model.loaded->engine;
  for (const TenantStats& tenant : engine.tenants) {
    const Scope own = in.ternd.with("tenant", tenant.name);
    add_load(own, tenant);
    add_share(own, tenant);
  }
  add_cache(in.ternd, engine, model.loaded->options.page_bytes);
  add_work(in.ternd, engine);
  add_pictures(in.ternd, engine.pictures);
  add_expert_cache(in.ternd, engine.expert_cache);

  add_load(in.vllm, engine);
  add_cache_usage(in.vllm, "kv_cache_usage_perc", engine);
  if (also_as.vllm) add_vllm_aliases(in.vllm, engine);
}

void add_llamacpp_series(const Scope& in, std::span<const ModelSample> models) {
  EngineStats engine;
  for (const ModelSample& model : models) {
    engine.waiting += model.waiting;
    if (!model.loaded) continue;
    const EngineStats& part = model.loaded->engine;
    engine.running += part.running;
    engine.waiting += part.waiting;
    engine.pages += part.pages;
    engine.pages_in_use += part.pages_in_use;
    engine.steps += part.steps;
    engine.segments += part.segments;
  }
  level(in, "requests_processing", "Sequences that hold a slot.", engine.running);
  level(in, "requests_deferred", "Sequences queued or paused.", engine.waiting);
  add_cache_usage(in, "kv_cache_usage_ratio", engine);
  level(in, "kv_cache_tokens", "Tokens in the pages of unfinished sequences.",
        static_cast<double>(engine.pages_in_use) * kPageTokens);
  total(in, "n_decode_total", "Engine steps.", engine.steps);
  level(in, "n_busy_slots_per_decode", "The mean number of sequences in a step.",
        static_cast<double>(engine.segments) /
            static_cast<double>(std::max<int64_t>(engine.steps, 1)));
}

}  // namespace ternd::metrics
