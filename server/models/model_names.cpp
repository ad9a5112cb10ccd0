#include "server/models/model_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "engine/base/quote.h"
#include "engine/base/utf8.h"
#include "server/base/api_error.h"

namespace ternd {
namespace {

using NamedModels = std::span<const NamedModel>;

template <typename Test>
const NamedModel* first_model(NamedModels models, const Test& test) {
  const auto found = std::ranges::find_if(models, test);
  return found == models.end() ? nullptr : &*found;
}

const NamedModel* named_exactly(NamedModels models, std::string_view name) {
  const auto has_name = [&](const NamedModel& model) { return model.name == name; };
  if (const NamedModel* model = first_model(models, has_name)) return model;
  return first_model(models, [&](const NamedModel& model) {
    return std::ranges::count(model.offer->aliases, name) > 0;
  });
}

const NamedModel* default_model(NamedModels models, const ModelQuery& query) {
  return first_model(models, [&](const NamedModel& model) {
    return (model.offer->is_default || model.has_any_name) && is_allowed(model.name, query.allowed);
  });
}

const NamedModel* model_with_name(NamedModels models, const ModelQuery& query) {
  constexpr std::string_view kTag = ":latest";
  std::string_view name = query.name;
  if (const NamedModel* model = named_exactly(models, name)) return model;
  if (query.takes_tags && name.ends_with(kTag)) name.remove_suffix(kTag.size());
  if (const NamedModel* model = named_exactly(models, name)) return model;
  const NamedModel* matching = first_model(models, [&](const NamedModel& model) {
    return is_allowed(model.name, query.allowed) &&
           std::ranges::any_of(model.offer->aliases, [&](const std::string& alias) {
             return matches_alias(alias, name) || matches_alias(alias, query.name);
           });
  });
  return matching != nullptr ? matching : default_model(models, query);
}

const NamedModel* model_for_no_name(NamedModels models, const ModelQuery& query) {
  const auto suits = [&](const NamedModel& model) {
    return is_allowed(model.name, query.allowed) &&
           (!query.kind || !model.kind || model.kind == query.kind);
  };
  const NamedModel* fallback = default_model(models, query);
  if (fallback != nullptr && suits(*fallback)) return fallback;
  return std::ranges::count_if(models, suits) == 1 ? first_model(models, suits) : fallback;
}

api::ApiError no_such_model(NamedModels models, const ModelQuery& query) {
  std::vector<std::string_view> choices;
  for (const NamedModel& model : models) {
    if (is_allowed(model.name, query.allowed)) choices.push_back(model.name);
  }
  const std::string cause =
      query.name.empty() ? "The request names no model, and there is no default."
                         : fmt::format("There is no model {}.", to_valid_utf8(quote(query.name)));
  const std::string remedy = choices.empty()
                                 ? "You may use none of this server's."
                                 : fmt::format("You may use {}.", fmt::join(choices, ", "));
  return api::ApiError(404, "model_not_found", cause + ' ' + remedy, "model");
}

}  // namespace

bool is_allowed(std::string_view model, std::span<const std::string> allowed) {
  return allowed.empty() || std::ranges::count(allowed, model) > 0;
}

bool matches_alias(std::string_view pattern, std::string_view name) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  name.remove_prefix(star);
  for (pattern.remove_prefix(star + 1); (star = pattern.find('*')) != std::string_view::npos;
       pattern.remove_prefix(star + 1)) {
    const size_t found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + star);
  }
  return name.ends_with(pattern);
}

size_t choose_model_by_name(std::span<const NamedModel> models, const ModelQuery& query) {
  const NamedModel* model =
      query.name.empty() ? model_for_no_name(models, query) : model_with_name(models, query);
  if (model == nullptr || !is_allowed(model->name, query.allowed)) {
    throw no_such_model(models, query);
  }
  return model - models.data();
}

}  // namespace ternd
