#include "engine/load/tuning/tuning_store.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <fstream>
#include <utility>

#include "engine/base/atomic_file.h"
#include "engine/base/error.h"

namespace ternd {
namespace {

// Hundreds of times what the shapes of one model take.
constexpr size_t kLargestStoreBytes = 16 << 20;

OperationShape read_shape(const boost::json::value& entry) {
  const auto* name =
      std::ranges::find(kOperationNames, std::string_view(entry.at("operation").as_string()));
  if (name == std::end(kOperationNames)) fail("it has an unknown operation");
  const auto number = [&](std::string_view key) { return entry.at(key).to_number<int>(); };
  return {static_cast<OperationKind>(name - kOperationNames), number("tokens"), number("type"),
          number("rows"), number("columns")};
}

// A value that is no candidate might not be safe to launch with.
Tuning::Settings read_settings(const boost::json::object& choices, std::span<const Knob> knobs) {
  Tuning::Settings settings(knobs.size());
  for (const auto& choice : choices) {
    const auto knob = std::ranges::find(knobs, std::string_view(choice.key()), &Knob::name);
    const int value = choice.value().to_number<int>();
    if (knob == knobs.end() || std::ranges::count(knob->candidates, value) == 0) {
      fail("it has an unknown choice");
    }
    settings[knob - knobs.begin()].value = value;
  }
  return settings;
}

}  // namespace

TuningStore::TuningStore(const std::filesystem::path& folder, std::string identity)
    : identity_(std::move(identity)),
      path_(folder / fmt::format("{:016x}.json", std::hash<std::string>()(identity_))) {}

std::set<OperationShape> TuningStore::load(Tuning& tuning) const {
  std::ifstream file(path_, std::ios::binary);
  if (!file) return {};
  std::map<OperationShape, Tuning::Settings> stored;
  try {
    if (std::filesystem::file_size(path_) > kLargestStoreBytes) fail("it is too large");
    const boost::json::value root =
        boost::json::parse(std::string(std::istreambuf_iterator<char>(file), {}));
    if (root.at("identity").as_string() != identity_) fail("it is for another card or build");
    for (const boost::json::value& entry : root.at("shapes").as_array()) {
      stored[read_shape(entry)] = read_settings(entry.at("choices").as_object(), tuning.knobs());
    }
  } catch (const Error& error) {
    fail("{} is damaged: {}", path_.string(), error.what());
  } catch (const std::exception&) {
    fail("{} is damaged: it is not the JSON that ternd wrote", path_.string());
  }
  std::set<OperationShape> tuned;
  for (const auto& [shape, settings] : stored) {
    tuning.of(shape) = settings;
    tuned.insert(shape);
  }
  return tuned;
}

void TuningStore::save(const Tuning& tuning, const std::set<OperationShape>& tuned) const {
  boost::json::array entries;
  for (const auto& [shape, settings] : tuning.shapes()) {
    if (!tuned.contains(shape)) continue;
    boost::json::object choices;
    for (size_t knob = 0; knob < settings.size(); ++knob) {
      if (settings[knob].value) choices[tuning.knobs()[knob].name] = *settings[knob].value;
    }
    entries.push_back(
        boost::json::object{{"operation", kOperationNames[static_cast<int>(shape.kind)]},
                            {"tokens", shape.tokens},
                            {"type", shape.type},
                            {"rows", shape.rows},
                            {"columns", shape.columns},
                            {"choices", std::move(choices)}});
  }
  const std::string text = boost::json::serialize(
      boost::json::object{{"identity", identity_}, {"shapes", std::move(entries)}});
  std::error_code ignored;  // the file's own error names the cause
  std::filesystem::create_directories(path_.parent_path(), ignored);
  AtomicFile file(path_);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

}  // namespace ternd
