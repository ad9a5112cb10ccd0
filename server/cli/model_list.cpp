#include "server/cli/model_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <set>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/base/utf8.h"
#include "engine/base/values.h"
#include "server/hub/file_choice.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

// Projectors, MTP heads and importance matrices are GGUF too, and macOS leaves ._ files.
std::set<fs::path> model_files_in(const fs::path& folder) try {
  std::set<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    std::error_code unreadable;
    if (lower_case(name).ends_with(".gguf") && !name.starts_with('.') &&
        hub::kind_of_file(name) == hub::FileKind::kModel && !entry.is_directory(unreadable)) {
      files.insert(entry.path());
    }
  }
  return files;
} catch (const fs::filesystem_error& error) {
  fail("--models-dir: cannot read {}: {}", printable(folder.string()), error.code().message());
}

Config without_other_models(Config config) {
  config.models.clear();
  config.models_dir.clear();
  config.tenants.clear();
  config.model_name = config.model.empty() ? "" : model_name(config);
  return config;
}

Config model_in_folder(Config config, const fs::path& file) {
  if (!config.model.empty() && !config.draft_model.empty()) {  // it drafts for the model of -m
    config.draft_model.clear();
    config.choices.erase("speculation.draft_model");
    config.draft_kind = DraftKind::kAuto;
  }
  if (!config.model.empty()) {  // so is a projector for that model
    config.projector.path.clear();
    config.choices.erase("model.mmproj");
  }
  config.model = file.string();
  config.model_name.clear();
  config.model_name = to_valid_utf8(model_name(config));  // JSON and metrics' labels need that
  config.choices["model.path"] = {config.model, kFolderOrigin};
  config.offer = {.is_on_demand = true};
  return config;
}

// The parts of a split model have one name, so only the first is offered.
bool is_offered(const Config& model, const std::vector<Config>& others) {
  return std::ranges::any_of(others, [&](const Config& other) {
    std::error_code absent;
    return other.model_name == model.model_name ||
           std::ranges::count(other.offer.aliases, model.model_name) > 0 ||
           (!other.offer.is_on_demand && fs::equivalent(other.model, model.model, absent));
  });
}

Config one_model(const Config& config, std::string_view name) {
  if (name.empty() && (!config.model.empty() || !has_several_models(config))) return config;
  const std::vector<Config> models = list_models(config);
  std::vector<std::string_view> names;
  for (const Config& model : models) {
    const bool is_default = model.offer.is_default || models.size() == 1;
    if (name.empty() ? is_default : model.model_name == name) return model;
    names.push_back(model.model_name);
  }
  const std::string cause = name.empty() ? "the settings have no default model"
                                         : "the settings have no model " + quote(name);
  if (names.empty()) fail("{}; pass -m FILE or -hf OWNER/REPO", cause);
  fail("{}; pass --use with one of {}", cause, fmt::join(names, ", "));
}

}  // namespace

bool has_several_models(const Config& config) {
  return !config.models.empty() || !config.models_dir.empty();
}

std::vector<Config> list_models(const Config& config) {
  const Config common = without_other_models(config);
  std::vector<Config> models = config.models;
  if (models.empty() && !config.model.empty()) {
    models.push_back(common);
    models.back().offer.is_default = true;
  }
  if (config.models_dir.empty()) return models;
  for (const fs::path& file : model_files_in(config.models_dir)) {
    Config model = model_in_folder(common, file);
    if (!is_offered(model, models)) models.push_back(std::move(model));
  }
  return models;
}

std::function<Config(const Config&)> add_use_option(Command& command) {
  const auto name = std::make_shared<std::string>();
  command.options.push_back(
      {.names = "--use",
       .value_name = "NAME",
       .help = "Which of the settings' models to use (default: their default)",
       .set = [name](const std::string& text) { *name = text; },
       .group = "Model"});
  return [name](const Config& config) { return one_model(config, *name); };
}

}  // namespace ternd
