#include "engine/commands/convert/text_settings.h"

#include <algorithm>
#include <optional>

#include "engine/base/error.h"
#include "engine/base/mapped_file.h"
#include "engine/commands/convert/token_list.h"
#include "engine/tokenizer/tokenizer.h"

namespace ternd::convert {
namespace {

namespace fs = std::filesystem;

struct Sources {
  Json config;
  Json generation;
  Json tokenizer;
  Json settings;
  Json special_tokens;
};

// Such a field is one id or a list of them. Some files write -1 for none.
std::vector<Token> read_ids(const Json& field, int64_t vocabulary_size) {
  std::vector<Token> ids;
  if (!field.exists()) return ids;
  for (const Json& entry : field.is_array() ? field.elements() : std::vector{field}) {
    const auto id = static_cast<Token>(entry.integer(-1, vocabulary_size - 1));
    if (id >= 0) ids.push_back(id);
  }
  return ids;
}

std::optional<Token> find_spelling(const Json& spelling,
                                   const std::vector<std::string>& spellings) {
  if (!spelling.exists()) return std::nullopt;
  const auto found = std::find(spellings.begin(), spellings.end(), spelling.string());
  if (found == spellings.end()) return std::nullopt;
  return static_cast<Token>(found - spellings.begin());
}

// `role` is "bos", "eos", "unk" or "pad".
std::optional<Token> find_role(const Sources& sources, const std::string& role,
                               const std::vector<std::string>& spellings) {
  const Json named =
      sources.settings[role + "_token"].or_else(sources.special_tokens[role + "_token"]);
  if (const auto id = find_spelling(named.is_object() ? named["content"] : named, spellings)) {
    return id;
  }
  const auto ids = read_ids(sources.config[role + "_token_id"], std::ssize(spellings));
  return ids.empty() ? std::nullopt : std::optional(ids[0]);
}

void set_role(std::string_view role, std::optional<Token> id, gguf::Metadata& metadata) {
  if (!id) return;
  metadata.set(fmt::format("tokenizer.ggml.{}_token_id", role), static_cast<uint32_t>(*id));
}

void convert_roles(const Sources& sources, gguf::Metadata& metadata) {
  const auto find = [&](const char* role) {
    return find_role(sources, role, *metadata.strings("tokenizer.ggml.tokens"));
  };
  set_role("bos", find("bos"), metadata);
  set_role("eos", find("eos"), metadata);
  set_role("unknown", find("unk"), metadata);
  set_role("padding", find("pad"), metadata);

  // WordPiece and Unigram name the unknown token themselves.
  const std::vector<std::string>& spellings = *metadata.strings("tokenizer.ggml.tokens");
  const Json model = sources.tokenizer["model"];
  const std::vector<Token> ids = read_ids(model["unk_id"], std::ssize(spellings));
  set_role("unknown", ids.empty() ? find_spelling(model["unk_token"], spellings) : ids[0],
           metadata);
}

// The spellings of the tokens that go before and after a single text. Either may be missing.
std::pair<Json, Json> text_frame(const Json& processor) {
  std::vector<Json> steps = processor["processors"].elements();
  steps.push_back(processor);
  for (const Json& step : steps) {
    if (const Json items = step["single"]; items.size() > 0) {
      return {items.item(0)["SpecialToken"]["id"],
              items.item(items.size() - 1)["SpecialToken"]["id"]};
    }
    if (step["cls"].exists()) return {step["cls"].item(0), step["sep"].item(0)};
  }
  return {processor["cls"], processor["sep"]};
}

// The token that is added need not be the one that the settings name: Qwen3-Embedding's EOS is
// <|im_end|>, but its texts end with <|endoftext|>.
void convert_frame(const Sources& sources, gguf::Metadata& metadata) {
  const auto convert_side = [&](const std::string& role, const Json& spelling) {
    const std::string flag = "add_" + role + "_token";
    const bool is_added = sources.settings[flag].boolean_or(spelling.exists());
    metadata.set("tokenizer.ggml." + flag, is_added);
    const auto id = find_spelling(spelling, *metadata.strings("tokenizer.ggml.tokens"));
    if (is_added) set_role(role, id, metadata);
    return id;
  };
  const auto [opening, closing] = text_frame(sources.tokenizer["post_processor"]);
  convert_side("bos", opening);
  const std::optional<Token> separator = convert_side("eos", closing);
  if (metadata.string("tokenizer.ggml.model") == "bert") set_role("seperator", separator, metadata);
}

// Names the end tokens that a reader would not find by itself. GGUF's standard keys have room for
// two; a list holds any more.
void convert_end_tokens(const Sources& sources, gguf::Metadata& metadata) {
  const Tokenizer tokenizer(metadata);
  const Json field = sources.generation["eos_token_id"].or_else(sources.config["eos_token_id"]);
  std::vector<Token> ids = read_ids(field, tokenizer.size());
  for (const Token known : tokenizer.end_tokens()) std::erase(ids, known);
  if (!ids.empty()) metadata.set("tokenizer.ggml.eot_token_id", static_cast<uint32_t>(ids[0]));
  if (ids.size() > 1) metadata.set("tokenizer.ggml.eom_token_id", static_cast<uint32_t>(ids[1]));
  if (ids.size() > 2) metadata.set("tokenizer.ggml.eos_token_ids", ids);
}

void convert_chat_templates(const fs::path& folder, const Json& field, gguf::Metadata& metadata) {
  const std::string key = "tokenizer.chat_template";
  if (std::error_code ignored; fs::exists(folder / "chat_template.jinja", ignored)) {
    return metadata.set(key, std::string(MappedFile(folder / "chat_template.jinja").text()));
  }
  if (field.is_string()) return metadata.set(key, std::string(field.string()));
  std::vector<std::string> other_names;
  for (const Json& entry : field.elements()) {
    const std::string name(entry["name"].string());
    metadata.set(name == "default" ? key : key + "." + name,
                 std::string(entry["template"].string()));
    if (name != "default") other_names.push_back(name);
  }
  if (!other_names.empty()) metadata.set("tokenizer.chat_templates", other_names);
}

void convert_sampling(const Json& generation, gguf::Metadata& metadata) {
  const auto copy = [&](std::string_view from, const std::string& to, double max) {
    if (!generation[from].exists()) return;
    metadata.set("general.sampling." + to, static_cast<float>(generation[from].real(0, max)));
  };
  copy("temperature", "temp", 100);
  copy("top_p", "top_p", 1);
  copy("min_p", "min_p", 1);
  copy("repetition_penalty", "penalty_repeat", 100);
  if (const Json top_k = generation["top_k"]; top_k.exists()) {
    const int64_t count = std::max<int64_t>(0, top_k.integer(-1, INT32_MAX));  // -1 and 0: all
    metadata.set("general.sampling.top_k", static_cast<int32_t>(count));
  }
}

}  // namespace

void convert_text_settings(const fs::path& folder, const Json& config, int64_t vocabulary_size,
                           gguf::Metadata& metadata) {
  const Sources sources{
      .config = config,
      .generation = Json::read_if_exists(folder / "generation_config.json"),
      .tokenizer = Json::read(folder / "tokenizer.json"),
      .settings = Json::read_if_exists(folder / "tokenizer_config.json"),
      .special_tokens = Json::read_if_exists(folder / "special_tokens_map.json"),
  };
  convert_sampling(sources.generation, metadata);
  convert_token_list(sources.tokenizer, sources.settings, vocabulary_size, metadata);
  convert_roles(sources, metadata);
  convert_frame(sources, metadata);
  convert_end_tokens(sources, metadata);
  // A model that takes pictures may keep its template with its processor's files.
  const Json processor = Json::read_if_exists(folder / "chat_template.json");
  convert_chat_templates(
      folder, processor["chat_template"].or_else(sources.settings["chat_template"]), metadata);
}

}  // namespace ternd::convert
