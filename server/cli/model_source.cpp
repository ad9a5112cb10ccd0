#include "server/cli/model_source.h"

#include <spdlog/spdlog.h>

#include <memory>
#include <optional>
#include <stdexcept>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "engine/draft/draft_source.h"
#include "engine/load/model_plan.h"
#include "server/base/process.h"
#include "server/cli/chosen_device.h"
#include "server/cli/progress_bar.h"
#include "server/config/flag_names.h"
#include "server/hub/file_choice.h"
#include "server/hub/pull.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

hub::Progress bar_for_each_task() {
  return [bar = std::make_shared<std::optional<ProgressBar>>()](const std::string& task,
                                                                int64_t done, int64_t total) {
    if (!*bar || (*bar)->label() != task) bar->emplace(task);
    if (task == hub::kWaitingTask) {
      (*bar)->update(static_cast<double>(done) / static_cast<double>(total));
    } else {
      (*bar)->update_bytes(done, total);
    }
    if (done >= total) bar->reset();
  };
}

// systemd gives up on a service that keeps failing to start, so a service waits for the hub without
// end.
hub::PullOptions pull_options(const Config& config) {
  return {.cache_dir = config.cache_dir,
          .access = config.hub_access,
          .progress = bar_for_each_task(),
          .patience = runs_as_service() ? hub::Patience::kEndless : hub::Patience::kLimited,
          .wording = with_flags};
}

// They keep `stop`, and never wait without end.
hub::PullOptions stoppable_options(const Config& config, const std::stop_token& stop) {
  const auto progress = [&stop, bar = bar_for_each_task()](const std::string& task, int64_t done,
                                                           int64_t total) {
    abandon_if_stopped(stop);
    bar(task, done, total);
  };
  return {.cache_dir = config.cache_dir,
          .access = config.hub_access,
          .progress = progress,
          .wording = with_flags};
}

bool takes_hubs_projector(const Config& config) {
  return config.projector.path.empty() && config.projector.is_automatic &&
         is_hub_name(config.model);
}

// An MTP head that the user did not name must not keep its model from starting.
std::optional<fs::path> head_that_came_with(const fs::path& model, const Config& config) {
  const bool is_wanted =
      config.draft_kind == DraftKind::kAuto || config.draft_kind == DraftKind::kMtp;
  if (!is_wanted || !is_hub_name(config.model)) return std::nullopt;
  auto head = hub::find_pulled_head(parse_hub_name(config.model), config.cache_dir);
  if (!head) return std::nullopt;
  const gguf::File target = gguf::File::open(model);
  const ModelSpec shape = read_model_spec(target);
  if (choose_draft(target, shape, {.kind = DraftKind::kAuto}).file) return std::nullopt;
  try {
    const gguf::File file = gguf::File::open_any_types(*head);
    choose_draft(target, shape, {.kind = DraftKind::kMtp, .file = &file});
    return head;
  } catch (const Error& error) {
    if (config.draft_kind == DraftKind::kMtp) throw;
    spdlog::warn("the MTP head {} is not used: {}", head->string(), with_flags(message_of(error)));
    return std::nullopt;
  }
}

}  // namespace

fs::path fetch_model(const Config& config) {
  if (config.model.empty()) fail("no model was named; pass -m FILE or -hf OWNER/REPO");
  if (!is_hub_name(config.model)) return config.model;
  return hub::pull(parse_hub_name(config.model), pull_options(config));
}

gguf::File open_model_file(const Config& config) {
  chosen_device(config);
  return gguf::File::open(fetch_model(config), config.overrides);
}

gguf::File open_generator(const Config& config, std::string_view command) {
  gguf::File file = open_model_file(config);
  require_generator(read_model_spec(file), command);
  return file;
}

std::optional<fs::path> fetch_draft(const Config& config) {
  if (!is_hub_name(config.draft_model)) return find_draft(config);
  // A model of random weights has no file.
  const fs::path model = config.model.empty() ? fs::path() : fetch_model(config);
  return hub::pull_draft(parse_hub_name(config.draft_model), {model, config.draft_kind},
                         pull_options(config));
}

std::optional<fs::path> fetch_projector(const Config& config, const std::stop_token& stop) {
  const std::optional<fs::path> model = find_model(config);
  if (!model || !takes_hubs_projector(config)) return find_projector(config);
  return hub::pull_projector(parse_hub_name(config.model), *model, stoppable_options(config, stop));
}

void fetch_in_background(const Config& config, const std::stop_token& stop) {
  const hub::PullOptions options = stoppable_options(config, stop);
  const fs::path model = is_hub_name(config.model)
                             ? hub::pull(parse_hub_name(config.model), options)
                             : fs::path(config.model);
  fetch_projector(config, stop);
  if (!is_hub_name(config.draft_model)) return;
  hub::pull_draft(parse_hub_name(config.draft_model), {model, config.draft_kind}, options);
}

void abandon_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw std::runtime_error("it is no longer wanted");
}

std::optional<fs::path> find_model(const Config& config) {
  if (config.model.empty()) return std::nullopt;
  if (!is_hub_name(config.model)) return config.model;
  return hub::find_pulled(parse_hub_name(config.model), config.cache_dir);
}

std::optional<fs::path> find_draft(const Config& config) {
  if (!config.draft_model.empty() && !is_hub_name(config.draft_model)) return config.draft_model;
  const std::optional<fs::path> model = find_model(config);
  if (!model) return std::nullopt;
  if (config.draft_model.empty()) return head_that_came_with(*model, config);
  return hub::find_pulled_draft(parse_hub_name(config.draft_model), {*model, config.draft_kind},
                                config.cache_dir);
}

std::optional<fs::path> find_projector(const Config& config) {
  if (!config.projector.path.empty()) return config.projector.path;
  const std::optional<fs::path> model =
      takes_hubs_projector(config) ? find_model(config) : std::nullopt;
  if (!model) return std::nullopt;
  return hub::find_pulled_projector(parse_hub_name(config.model), *model, config.cache_dir);
}

fs::path fetch_model_or_head(const HubName& name, const Config& config) {
  fs::path file = hub::pull(name, pull_options(config), hub::Wanted::kModelOrHead);
  if (config.projector.is_automatic &&
      hub::kind_of_file(file.filename().string()) == hub::FileKind::kModel) {
    hub::pull_projector(name, file, pull_options(config));
  }
  return file;
}

}  // namespace ternd
