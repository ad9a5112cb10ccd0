#include "server/hub/file_choice.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "engine/error.h"
#include "server/config/values.h"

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

// In the order of their stems; a whole file comes before the same model in parts.
std::vector<Model> find_models(std::span<const RemoteFile> listing) {
  std::map<std::pair<std::string, size_t>, std::vector<RemoteFile>> groups;
  for (const RemoteFile& file : listing) {
    const std::string path = lower_case(file.path);
    if (!path.ends_with(kExtension) || path.find("mmproj") != std::string::npos) continue;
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

// Q4_K is not found in Q4_K_M, nor F16 in BF16.
bool has_quant(const Model& model, const std::string& quant) {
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

// The last word with a digit after a Q, F or P, as in IQ4_XS, BF16 and MXFP4; else the whole name.
std::string quant_label(const Model& model) {
  const auto starts_type = [](char letter, char next) {
    return std::string_view("qfpQFP").find(letter) != std::string::npos && is_digit(next);
  };
  std::string label = model.stem.substr(model.stem.rfind('/') + 1);
  for (const std::string& word : words_of(model.stem)) {
    if (std::ranges::adjacent_find(word, starts_type) != word.end()) label = word;
  }
  return label;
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
  std::set<std::string> labels;
  for (const Model& model : models) labels.insert(quant_label(model));
  fail("{} has no {} file; add one of these after a colon: {}", name.repository(),
       fmt::join(quants, " or "), fmt::join(labels, ", "));
}

bool is_weights(const RemoteFile& file) {
  return file.path.starts_with("model") && file.path.ends_with(".safetensors") &&
         file.path.find('/') == std::string::npos;
}

bool describes_model(const RemoteFile& file) {
  constexpr std::string_view kNames[] = {"config.json",
                                         "generation_config.json",
                                         "tokenizer.json",
                                         "tokenizer_config.json",
                                         "special_tokens_map.json",
                                         "chat_template.jinja",
                                         "model.safetensors.index.json"};
  return std::ranges::count(kNames, file.path) > 0;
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
  if (holds("//") || holds("/./") || holds("/../") || holds("\\") || printable(path) != path) {
    fail("{} lists a file with an unsafe name: '{}'", name.repository(), printable(path));
  }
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

FileChoice choose_files(const HubName& name, std::span<const RemoteFile> listing) {
  const std::vector<Model> models = find_models(listing);
  FileChoice choice = models.empty() ? choose_sources(name, listing) : choose_gguf(name, models);
  for (const RemoteFile& file : choice.files) check_path(name, file.path);
  return choice;
}

}  // namespace ternd::hub
