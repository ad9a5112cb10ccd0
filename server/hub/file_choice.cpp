#include "server/hub/file_choice.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <set>
#include <tuple>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/base/values.h"

namespace ternd::hub {
namespace {

constexpr std::string_view kExtension = ".gguf";

// One GGUF, in one file or several.
struct Model {
  std::string stem;  // the path, less the part numbers and the extension
  size_t part_count = 1;
  std::vector<RemoteFile> parts;
};

bool is_digit(unsigned char c) { return std::isdigit(c) != 0; }

// Gives the models in the order of their stems. A whole file comes before the same model in parts.
std::vector<Model> find_models(std::span<const RemoteFile> listing, FileKind kind) {
  std::map<std::pair<std::string, size_t>, std::vector<RemoteFile>> groups;
  for (const RemoteFile& file : listing) {
    const std::string path = lower_case(file.path);
    if (!path.ends_with(kExtension) || kind_of_file(path) != kind) continue;
    std::string stem = file.path.substr(0, path.size() - kExtension.size());
    const size_t part_count = take_part_count(stem);
    groups[{stem, part_count}].push_back(file);
  }
  std::vector<Model> models;
  for (auto& [key, parts] : groups) {
    std::ranges::sort(parts, {}, &RemoteFile::path);
    models.push_back({key.first, key.second, parts});
  }
  return models;
}

std::vector<std::string> words_of(std::string_view stem) {
  std::vector<std::string> words(1);
  for (const char c : stem) {
    if (c == '-' || c == '.' || c == '/') {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  return words;
}

// Q4_K is not found in Q4_K_M, nor F16 in BF16. A model whose name gives no type has none to match.
bool has_quant(const Model& model, const std::string& quant) {
  if (quant.empty()) return false;
  const std::string path = '/' + lower_case(model.stem) + std::string(kExtension) + '/';
  const std::string wanted = lower_case(quant);
  for (size_t at = path.find(wanted); at != std::string::npos; at = path.find(wanted, at + 1)) {
    if (std::string_view("-./_").find(path[at - 1]) != std::string::npos &&
        std::string_view("-./").find(path[at + wanted.size()]) != std::string::npos) {
      return true;
    }
  }
  return false;
}

// A quant has a digit after a Q, F or P, as in IQ4_XS, BF16 and MXFP4.
bool is_quant_word(const std::string& word) {
  const auto starts_type = [](char letter, char next) {
    return std::string_view("qfpQFP").find(letter) != std::string::npos && is_digit(next);
  };
  return std::ranges::adjacent_find(word, starts_type) != word.end();
}

std::string file_name_of(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

// Gives the last word that is a quant, or else the whole name.
std::string quant_label(const std::string& stem) {
  std::string label = file_name_of(stem);
  for (const std::string& word : words_of(stem)) {
    if (is_quant_word(word)) label = word;
  }
  return label;
}

// Counts the words that a head's name shares with its model's: 2 for "mtp-big-9b-Q8_0" and
// "big-9b-UD-Q4_K_M". Gives nothing if the head's name has a word that the model's lacks.
std::optional<size_t> shared_words(const Model& head, const std::string& model_path) {
  const auto model_words = words_of(lower_case(model_path));
  auto words = words_of(lower_case(file_name_of(head.stem)));
  for (const char* word : {"mtp", "dflash", "dflash2", "dspark", "mmproj", "model"}) {
    std::erase(words, word);
  }
  std::erase(words, lower_case(quant_label(head.stem)));
  const auto is_shared = [&](const std::string& word) {
    return std::ranges::count(model_words, word) > 0;
  };
  return std::ranges::all_of(words, is_shared) ? std::optional(words.size()) : std::nullopt;
}

[[noreturn]] void refuse_quants(const HubName& name, const std::vector<std::string>& quants,
                                const std::vector<Model>& models) {
  std::set<std::string> labels;
  for (const Model& model : models) labels.insert(quant_label(model.stem));
  fail("{} has no {} file; add one of these after a colon: {}", name.repository(),
       fmt::join(quants, " or "), fmt::join(labels, ", "));
}

// Whether `other` only adds words to the name of `plain`, as "m-UD-Q8_0" does to "m-Q8_0".
bool is_variant_of(const Model& other, const Model& plain) {
  const auto words = words_of(other.stem);
  return std::ranges::all_of(words_of(plain.stem), [&](const std::string& word) {
    return std::ranges::count(words, word) > 0;
  });
}

std::optional<Model> find_quant(const HubName& name, std::vector<Model> models,
                                const std::string& quant) {
  std::erase_if(models, [&](const Model& model) { return !has_quant(model, quant); });
  if (models.empty()) return std::nullopt;
  const Model& plainest =
      *std::ranges::min_element(models, {}, [](const Model& model) { return model.stem.size(); });
  for (const Model& other : models) {
    if (is_variant_of(other, plainest)) continue;
    fail("{} has several {} models, such as {} and {}; put a file's name after the colon",
         name.repository(), quant, plainest.stem, other.stem);
  }
  if (plainest.parts.size() != plainest.part_count) {
    fail("{} has only {} of the {} parts of {}", name.repository(), plainest.parts.size(),
         plainest.part_count, plainest.stem);
  }
  return plainest;
}

FileChoice choose_gguf(const HubName& name, const std::vector<Model>& models) {
  std::vector<std::string> quants{name.quant};
  if (name.quant.empty()) quants.assign(std::begin(kDefaultQuants), std::end(kDefaultQuants));
  for (const std::string& quant : quants) {
    if (const auto model = find_quant(name, models, quant)) return {quant, model->parts};
  }
  refuse_quants(name, quants, models);
}

bool is_weights(const RemoteFile& file) {
  return file.path.starts_with("model") && file.path.ends_with(".safetensors") &&
         file.path.find('/') == std::string::npos;
}

bool describes_model(const RemoteFile& file) {
  constexpr std::string_view kNames[] = {
      "generation_config.json",    "tokenizer.json",      "tokenizer_config.json",
      "special_tokens_map.json",   "chat_template.jinja", "model.safetensors.index.json",
      "sentence_bert_config.json", "chat_template.json",  "preprocessor_config.json",
      "processor_config.json"};
  return std::ranges::count(kNames, file.path) > 0 || states_architecture(file);
}

WeightType conversion_type(const HubName& name) {
  const std::string quant = lower_case(name.quant);
  if (quant.empty() || quant == "q8_0") return WeightType::kQ8_0;
  if (quant == "f16") return WeightType::kF16;
  fail("{} has only safetensors, which convert to Q8_0 or F16, not to {}", name.repository(),
       name.quant);
}

FileChoice choose_sources(const HubName& name, std::span<const RemoteFile> listing) {
  if (std::ranges::none_of(listing, is_weights)) {
    if (const auto heads = find_models(listing, FileKind::kMtpHead); !heads.empty()) {
      fail("{} has no model, only MTP heads such as {}; -md takes those", name.repository(),
           heads.front().stem);
    }
    if (const auto drafters = find_models(listing, FileKind::kDflash); !drafters.empty()) {
      fail("{} has no model, only drafters such as {}; -md takes those", name.repository(),
           drafters.front().stem);
    }
    if (const auto drafters = find_models(listing, FileKind::kOtherDrafter); !drafters.empty()) {
      fail("{} has no model, only drafters such as {}, of a kind that is not supported",
           name.repository(), drafters.front().stem);
    }
    fail("{} has neither GGUF nor safetensors weights", name.repository());
  }
  for (const std::string_view needed : {"config.json", "tokenizer.json"}) {
    if (std::ranges::count(listing, needed, &RemoteFile::path) == 0) {
      fail("{} has no GGUF file, and no {} to convert one from", name.repository(), needed);
    }
  }
  const WeightType type = conversion_type(name);
  FileChoice choice{.quant = std::string(weight_format(type).name), .convert_to = type};
  std::ranges::copy_if(listing, std::back_inserter(choice.files), describes_model);
  std::ranges::copy_if(listing, std::back_inserter(choice.files), is_weights);
  return choice;
}

// The path is joined to a folder of ours, and must stay inside it.
void check_path(const HubName& name, const std::string& path) {
  const std::string framed = '/' + path + '/';
  const auto holds = [&](const char* text) { return framed.find(text) != std::string::npos; };
  const bool names_a_drive = std::filesystem::path(to_valid_utf8(path)).has_root_name();
  if (names_a_drive || holds("//") || holds("/./") || holds("/../") || holds("\\") ||
      printable(path) != path) {
    fail("{} lists a file with an unsafe name: '{}'", name.repository(), printable(path));
  }
}

std::optional<HeadChoice> choose_drafter(FileKind kind, const HubName& name,
                                         std::span<const RemoteFile> listing,
                                         const std::string& model_path) {
  std::vector<Model> heads = find_models(listing, kind);
  std::erase_if(heads, [](const Model& head) { return head.parts.size() != head.part_count; });
  if (heads.empty()) return std::nullopt;
  const std::string quant = name.quant.empty() ? quant_label(model_path) : name.quant;
  const auto rank = [&](const Model& head) {
    return std::tuple(shared_words(head, model_path), has_quant(head, "dflash2"),
                      has_quant(head, quant), has_quant(head, "Q8_0"), -total_size(head.parts));
  };
  const Model& best = *std::ranges::max_element(heads, {}, rank);
  for (const RemoteFile& file : best.parts) check_path(name, file.path);
  return HeadChoice{best.parts, shared_words(best, model_path).has_value()};
}

}  // namespace

size_t take_part_count(std::string& stem) {
  constexpr std::string_view kPattern = "-#####-of-#####";
  if (stem.size() < kPattern.size()) return 1;
  const std::string suffix = stem.substr(stem.size() - kPattern.size());
  const auto fits = [](char c, char wanted) { return wanted == '#' ? is_digit(c) : c == wanted; };
  if (!std::ranges::equal(suffix, kPattern, fits)) return 1;
  stem.resize(stem.size() - kPattern.size());
  return std::stoul(suffix.substr(suffix.rfind('-') + 1));
}

// "MTP" later in a name marks a model that has a head inside it, and "imatrix" beside a quant one
// that was made with such a matrix.
FileKind kind_of_file(std::string_view path) {
  const std::string name = lower_case(file_name_of(path));
  const auto words = words_of(name);
  const auto has = [&](const char* word) { return std::ranges::count(words, word) > 0; };
  if (lower_case(path).find("mmproj") != std::string::npos) return FileKind::kProjector;
  if (name.find("imatrix") != std::string::npos && std::ranges::none_of(words, is_quant_word)) {
    return FileKind::kAccessory;
  }
  if (name.starts_with("mtp-")) return FileKind::kMtpHead;
  if (has("dflash") || has("dflash2") || has("dspark")) return FileKind::kDflash;
  return has("eagle3") ? FileKind::kOtherDrafter : FileKind::kModel;
}

bool states_architecture(const RemoteFile& file) {
  const std::string& path = file.path;
  return path == "config.json" || path == "modules.json" ||
         (path.ends_with("Pooling/config.json") && std::ranges::count(path, '/') == 1);
}

bool names_a_file(const HubName& name) {
  return lower_case(name.quant).ends_with(kExtension) ||
         kind_of_file(name.quant) != FileKind::kModel;
}

bool has_model(std::span<const RemoteFile> listing) {
  return !find_models(listing, FileKind::kModel).empty() ||
         std::ranges::any_of(listing, is_weights);
}

FileChoice choose_files(const HubName& name, std::span<const RemoteFile> listing) {
  std::vector<Model> models = find_models(listing, kind_of_file(name.quant));
  if (models.empty()) models = find_models(listing, FileKind::kModel);
  FileChoice choice = models.empty() ? choose_sources(name, listing) : choose_gguf(name, models);
  for (const RemoteFile& file : choice.files) check_path(name, file.path);
  return choice;
}

std::optional<HeadChoice> choose_head(const HubName& name, std::span<const RemoteFile> listing,
                                      const std::string& model_path) {
  return choose_drafter(FileKind::kMtpHead, name, listing, model_path);
}

std::optional<HeadChoice> choose_dflash(const HubName& name, std::span<const RemoteFile> listing,
                                        const std::string& model_path) {
  return choose_drafter(FileKind::kDflash, name, listing, model_path);
}

std::optional<RemoteFile> choose_projector(const HubName& name, std::span<const RemoteFile> listing,
                                           const std::string& model_path) {
  std::vector<Model> files = find_models(listing, FileKind::kProjector);
  std::erase_if(files, [](const Model& file) { return file.part_count != 1; });
  if (files.empty()) return std::nullopt;
  const auto rank = [&](const Model& file) {
    return std::tuple(shared_words(file, model_path), has_quant(file, "F16"),
                      has_quant(file, "BF16"), has_quant(file, "Q8_0"), -total_size(file.parts));
  };
  const RemoteFile& best = std::ranges::max_element(files, {}, rank)->parts.front();
  check_path(name, best.path);
  return best;
}

void check_quant_is_offered(const HubName& name, std::span<const RemoteFile> listing) {
  std::vector<Model> files = find_models(listing, FileKind::kModel);
  for (const FileKind kind : {FileKind::kMtpHead, FileKind::kDflash}) {
    std::ranges::move(find_models(listing, kind), std::back_inserter(files));
  }
  const auto fits = [&](const Model& file) { return has_quant(file, name.quant); };
  if (!name.quant.empty() && std::ranges::none_of(files, fits)) {
    refuse_quants(name, {name.quant}, files);
  }
}

}  // namespace ternd::hub
