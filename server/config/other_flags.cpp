#include "server/config/other_flags.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/values.h"

namespace ternd {

// Flags that are treated alike. Each list has spaces between its items.
struct FlagGroup {
  std::string_view reason;
  std::string_view switches;
  std::string_view with_value;
  bool is_refused = false;
  std::string_view harmless_values;  // with one of these, a refused flag asks for nothing
  std::string_view value_name = "VALUE";
};

namespace {

constexpr FlagGroup ignored(std::string_view reason, std::string_view switches,
                            std::string_view with_value = "",
                            std::string_view value_name = "VALUE") {
  return {reason, switches, with_value, false, "", value_name};
}

constexpr FlagGroup refused(std::string_view reason, std::string_view switches,
                            std::string_view with_value = "", std::string_view harmless_values = "",
                            std::string_view value_name = "VALUE") {
  return {reason, switches, with_value, true, harmless_values, value_name};
}

constexpr std::string_view kFitReason =
    "what is not set shrinks to fit, and what is set never does";
constexpr std::string_view kLogReason = "the log's form is fixed, but for --log-format";
constexpr std::string_view kAdapterReason =
    "ternd loads no adapters or control vectors; serve a file with them merged in";

constexpr FlagGroup kFlagGroups[] = {
    ignored(
        "ternd always works so",
        "-cb --cont-batching -kvu --kv-unified --no-context-shift --prefill-assistant "
        "--no-skip-chat-parsing --models-autoload -e --escape -kvo --kv-offload --repack "
        "--warmup -bs --backend-sampling --spec-default --no-ui-mcp-proxy --no-webui-mcp-proxy"),
    ignored("all slots share every step and one cache, which needs no tuning",
            "-nocb --no-cont-batching -no-kvu --no-kv-unified --swa-full --cache-idle-slots "
            "--no-cache-idle-slots",
            "--cache-reuse -sps --slot-prompt-similarity -dt --defrag-thold -cpent "
            "--checkpoint-every-n-tokens"),
    ignored("the context is never shifted", "", "--keep"),
    ignored("slots are not saved to files; the cache keeps prompts by itself, and with "
            "--cache-disk on disk",
            "", "--slot-save-path"),
    ignored("-t sizes the one set of threads; taskset, numactl and nice can place it", "",
            "-tb --threads-batch --threads-http -C --cpu-mask -Cr --cpu-range --cpu-strict --prio "
            "--poll -Cb --cpu-mask-batch -Crb --cpu-range-batch --cpu-strict-batch --prio-batch "
            "--poll-batch --numa"),
    ignored("ternd decides how weights are read, and where they and the cache lie",
            "--mmap -dio --direct-io -ndio --no-direct-io -nr --no-repack --no-host --op-offload "
            "--no-op-offload -nkvo --no-kv-offload --no-warmup"),
    ignored("`ternd selftest -m FILE` checks a model", "--check-tensors"),
    ignored(kFitReason, "", "-fit --fit", "[on]"),
    ignored(kFitReason, "", "-fitc --fit-ctx"),
    ignored("as many models stay loaded as fit in memory", "", "--models-max"),
    ignored("a model's kind decides which routes it serves",
            "--embedding --embeddings --rerank --reranking"),
    ignored(
        "a drafter shares the model's device, threads and cache type",
        "--spec-draft-cpu-moe -cmoed --cpu-moe-draft",
        "--spec-draft-type-k -ctkd --cache-type-k-draft --spec-draft-type-v -ctvd "
        "--cache-type-v-draft --spec-draft-threads -td --threads-draft "
        "--spec-draft-threads-batch -tbd --threads-batch-draft --spec-draft-cpu-mask -Cd "
        "--cpu-mask-draft --spec-draft-cpu-range -Crd --cpu-range-draft --spec-draft-cpu-strict "
        "--cpu-strict-draft --spec-draft-prio --prio-draft --spec-draft-poll --poll-draft "
        "--spec-draft-cpu-mask-batch -Cbd --cpu-mask-batch-draft --spec-draft-cpu-strict-batch "
        "--cpu-strict-batch-draft --spec-draft-prio-batch --prio-batch-draft "
        "--spec-draft-poll-batch --poll-batch-draft --spec-draft-override-tensor -otd "
        "--override-tensor-draft --spec-draft-n-cpu-moe --spec-draft-ncmoe -ncmoed "
        "--n-cpu-moe-draft --spec-draft-device -devd --device-draft --spec-draft-ngl -ngld "
        "--gpu-layers-draft --n-gpu-layers-draft"),
    ignored("drafts are sized by what they are measured to gain", "",
            "--spec-draft-p-split --draft-p-split --spec-draft-p-min --draft-p-min "
            "--spec-ngram-mod-n-min --spec-ngram-mod-n-max --spec-ngram-mod-n-match "
            "--spec-ngram-simple-size-n --spec-ngram-simple-size-m --spec-ngram-simple-min-hits "
            "--spec-ngram-map-k-size-n --spec-ngram-map-k-size-m --spec-ngram-map-k-min-hits "
            "--spec-ngram-map-k4v-size-n --spec-ngram-map-k4v-size-m --spec-ngram-map-k4v-min-hits "
            "--spec-ngram-size-n --spec-ngram-size-m --spec-ngram-min-hits -lcs "
            "--lookup-cache-static -lcd --lookup-cache-dynamic"),
    ignored("a client sends a picture's bytes, and never names a file", "", "--media-path"),
    ignored("it only tunes something that ternd lacks",
            "--lora-init-without-apply --tts-use-guide-tokens --props",
            "--mirostat-lr --mirostat-ent --adaptive-decay --tags --ui-config --ui-config-file "
            "--webui-config --webui-config-file"),
    ignored(kLogReason,
            "--log-prefix --no-log-prefix --log-timestamps --no-log-timestamps --perf --no-perf"),
    ignored(kLogReason, "", "--log-colors", "[on]"),

    refused("pass --help", "--usage"),
    refused("run `ternd --version`", "--version"),
    refused("ternd is under the Apache License 2.0; read the file LICENSE", "--license"),
    refused("ternd has no script for completion; `ternd serve --help` lists its flags",
            "--completion-bash"),
    refused("list the folder of --cache-dir, which is ~/.cache/ternd by default",
            "-cl --cache-list"),
    refused("run `ternd devices`", "--list-devices"),
    refused(kAdapterReason, "", "--lora --lora-scaled --control-vector --control-vector-scaled"),
    refused(kAdapterReason, "", "--control-vector-layer-range", "", "START END"),
    refused("ternd has no Mirostat; use --min-p or --top-p", "", "--mirostat", "0"),
    refused("ternd has no adaptive-p; use --min-p or --top-p", "", "--adaptive-target", "-1"),
    refused("YaRN always mixes in full; for none, pass --rope-scaling linear", "",
            "--yarn-ext-factor", "-1 1"),
    refused("pass --override-kv ARCHITECTURE.rope.scaling.attn_factor=float:X", "",
            "--yarn-attn-factor", "-1 1"),
    refused("download the file and pass -m FILE, or pass -hf OWNER/REPO", "",
            "-mu --model-url -dr --docker-repo"),
    refused("download the file and pass --mmproj FILE, or pass -hf OWNER/REPO", "",
            "-mmu --mmproj-url"),
    refused("name the model with -hf OWNER/REPO",
            "--embd-gemma-default --fim-qwen-1.5b-default --fim-qwen-3b-default "
            "--fim-qwen-7b-default --fim-qwen-7b-spec --fim-qwen-14b-spec --fim-qwen-30b-default "
            "--gpt-oss-20b-default --gpt-oss-120b-default --vision-gemma-4b-default "
            "--vision-gemma-12b-default"),
    refused("ternd writes text only, so leave the vocoder out", "",
            "-mv --model-vocoder -hfv -hfrv --hf-repo-v -hffv --hf-file-v"),
    refused("the log goes to standard error, so redirect that with 2>FILE", "", "--log-file"),
    refused("ternd never drops part of a conversation; raise -c, or send less", "--context-shift"),
    refused("templates are always Jinja; for a built-in one, pass --chat-template NAME",
            "--no-jinja"),
    refused("for a reply as the model wrote it, send /apply-template's prompt to /completion",
            "--skip-chat-parsing"),
    refused("to see control tokens, ask /completion for return_tokens", "-sp --special"),
    refused("a last message from the assistant is continued, so end with one from the user",
            "--no-prefill-assistant"),
    refused("/infill puts the prefix first; for another order, send the prompt to /completion",
            "--spm-infill"),
    refused("escapes are always read, so write \\\\ for a backslash", "--no-escape"),
    refused("reasoning ends with no message when its budget is spent, so leave this out", "",
            "--reasoning-budget-message"),
    refused("vectors have length 1; leave this out, and scale them in the client", "",
            "--embd-normalize", "2"),
    refused("list the models under `models` in the file of --config", "", "--models-preset"),
    refused("a model is loaded by its first request; to offer fewer, list them under `models`",
            "--no-models-autoload"),
    refused("give the model `load: on_demand` and `idle_unload` under `models`", "",
            "--sleep-idle-seconds", "-1"),
    refused("give each server its own port, behind a load balancer", "--reuse-port"),
    refused("ternd serves only its own page; serve yours elsewhere, and pass --cors-origins", "",
            "--path"),
    refused("ternd runs no tools and fetches nothing for a client; let the client do that",
            "--ui-mcp-proxy --webui-mcp-proxy", "--tools"),
};

bool lists(std::string_view list, std::string_view item) {
  return std::ranges::count(split_list(list, ' '), item) > 0;
}

// Gives "-1" for "-1.00".
std::string_view without_zero_fraction(std::string_view number) {
  const size_t last = number.find_last_not_of('0');
  return last != std::string_view::npos && number[last] == '.' ? number.substr(0, last) : number;
}

}  // namespace

std::string OtherFlag::use(const std::string& value, std::string_view origin) const {
  if (!group->is_refused) return fmt::format("{} is ignored: {}", origin, group->reason);
  if (!lists(group->harmless_values, without_zero_fraction(value))) fail("{}", group->reason);
  return fmt::format("{} is ignored: ternd always works so", origin);
}

std::optional<OtherFlag> find_other_flag(std::string_view flag) {
  for (const FlagGroup& group : kFlagGroups) {
    if (lists(group.switches, flag)) return OtherFlag{&group, ""};
    if (lists(group.with_value, flag)) return OtherFlag{&group, group.value_name};
  }
  return std::nullopt;
}

}  // namespace ternd
