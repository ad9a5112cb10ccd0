#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/interface/model_kind.h"
#include "server/models/model_offer.h"

namespace ternd {

struct ModelQuery {
  std::string_view name;                 // empty if the request gave none
  std::span<const std::string> allowed;  // the tenant's models; empty allows all
  std::optional<ModelKind> kind;         // what the route needs; it matters only with no name
  bool takes_tags = false;               // NAME:latest names NAME, as in Ollama
  bool hides_failure = false;            // its cause, which may name the server's files
};

struct NamedModel {
  std::string_view name;
  const ModelOffer* offer = nullptr;
  std::optional<ModelKind> kind;
  bool has_any_name = false;
};

// What a tenant that is no admin is told of why a model could not be loaded.
inline constexpr std::string_view kHiddenFailure = "the server's log has the cause";

bool is_allowed(std::string_view model, std::span<const std::string> allowed);

// A * in the pattern matches any text.
bool matches_alias(std::string_view pattern, std::string_view name);

// Gives an index into `models`. Names beat plain aliases, which beat those with a *, and the
// default comes last. Throws an ApiError, with a 404 and the tenant's choices, if none is left, or
// if the request names a model that the tenant may not use.
size_t choose_model_by_name(std::span<const NamedModel> models, const ModelQuery& query);

}  // namespace ternd
