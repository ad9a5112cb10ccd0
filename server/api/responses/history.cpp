#include "server/api/responses/history.h"

#include <fmt/core.h>

#include "engine/base/json.h"
#include "server/api/request_body.h"
#include "server/api/responses/replica_ids.h"
#include "server/base/api_error.h"
#include "server/http/limits.h"

namespace ternd::api::responses {
namespace {

namespace json = boost::json;

constexpr size_t kMaxRecalledBytes = http::Limits().body_bytes;

// Parses stored items, within the limits of a body: a few bytes can name megabytes.
class ItemReader {
 public:
  explicit ItemReader(const RequestLimits& limits) : limits_(limits) {}

  json::value read(const StoredItem& item, const Field& cause) {
    text_bytes_ += item.json.size();
    values_ += count_json_values(item.json);
    if (text_bytes_ > kMaxRecalledBytes || values_ > limits_.json_values) {
      cause.refuse(
          fmt::format("makes the stored items of this request exceed {} bytes or {} "
                      "values (limits.json_values)",
                      kMaxRecalledBytes, limits_.json_values));
    }
    constexpr int kOutputDepth = 4;  // an item, its content, a part and its annotations
    return try_parse_json(item.json, limits_.json_depth + kOutputDepth).value();
  }

  size_t bytes() const { return text_bytes_ + values_ * sizeof(json::key_value_pair); }

 private:
  const RequestLimits& limits_;
  size_t text_bytes_ = 0;
  int64_t values_ = 0;
};

std::shared_ptr<const StoredItem> clients_item(const json::value& item) {
  return std::make_shared<const StoredItem>(StoredItem{.json = json_text(item)});
}

}  // namespace

std::string_view item_type(const Field& item) {
  return item["type"].string_or(item["id"] && !item["role"] ? "item_reference" : "message");
}

std::string absence(std::string_view what, std::string_view id) {
  constexpr size_t kLongestQuoted = 128;
  return fmt::format(
      "{} with id '{}' not found. Responses are stored in memory for a limited time, and not at "
      "all with 'store' false.",
      what, id.substr(0, kLongestQuoted));
}

History recall_history(const http::RequestHead& head, const Field& body, const std::string& tenant,
                       Store& store, const RequestLimits& limits) {
  History history{.is_stored = body["store"].boolean_or(true) && store.is_on()};
  ItemReader reader(limits);
  if (const Field id = body["previous_response_id"]; !id.string_or("").empty()) {
    const auto previous = store.find(tenant, id.string());
    if (!previous) {
      redirect_to_holder(head, id.string());
      throw ApiError(400, "previous_response_not_found", absence("Previous response", id.string()),
                     id.path());
    }
    for (const auto& item : previous->items) history.earlier.push_back(reader.read(*item, id));
    history.items = previous->items;
  }
  const Field input = body["input"];
  if (input.is_string() && history.is_stored) {
    history.items.push_back(
        clients_item(json::object{{"role", "user"}, {"content", input.value()}}));
  }
  for (size_t i = 0; input.is_array() && i < input.size(); ++i) {
    const Field item = input.item(i);
    if (item_type(item) != "item_reference") {
      if (history.is_stored) history.items.push_back(clients_item(item.value()));
      continue;
    }
    const Field id = item["id"];
    auto stored = store.find_item(tenant, id.string());
    if (!stored) {
      redirect_to_holder(head, id.string());
      throw ApiError(404, "not_found", absence("Item", id.string()), id.path());
    }
    history.referenced[i] = reader.read(*stored, item);
    history.items.push_back(std::move(stored));
  }
  history.bytes = reader.bytes();
  return history;
}

}  // namespace ternd::api::responses
