#include "server/config/yaml_document.h"

#include <yaml-cpp/eventhandler.h>

#include <map>
#include <sstream>

namespace ternd {
namespace {

class OutlineListener : public YAML::EventHandler {
 public:
  using Mark = const YAML::Mark&;
  using Word = const std::string&;
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(Mark mark) override {
    if (std::exchange(has_begun_, true)) outline.second_document = mark;
  }
  void OnDocumentEnd() override {}
  void OnNull(Mark mark, Anchor anchor) override { anchors_[anchor] = mark.pos; }
  void OnAlias(Mark, Anchor anchor) override { outline.aliased.insert(anchors_[anchor]); }
  void OnScalar(Mark mark, Word, Anchor anchor, Word) override { anchors_[anchor] = mark.pos; }
  void OnSequenceStart(Mark mark, Word, Anchor anchor, Style) override {
    anchors_[anchor] = mark.pos;
  }
  void OnSequenceEnd() override {}
  void OnMapStart(Mark mark, Word, Anchor anchor, Style) override { anchors_[anchor] = mark.pos; }
  void OnMapEnd() override {}

  YamlOutline outline;

 private:
  bool has_begun_ = false;
  std::map<Anchor, int> anchors_;
};

bool is_merge_key(const YAML::Node& key) { return key.Scalar() == "<<" && key.Tag() != "!"; }

class EntryMerger {
 public:
  void add_map(const YAML::Node& map) {
    std::set<std::string> own;  // a key that is repeated here is for the caller to refuse
    for (const auto& entry : map) {
      if (is_merge_key(entry.first) || names_.contains(entry.first.Scalar())) continue;
      own.insert(entry.first.Scalar());
      entries.emplace_back(entry.first, entry.second);
    }
    names_.merge(own);
    for (const auto& entry : map) {
      if (!is_merge_key(entry.first)) continue;
      if (!entry.second.IsSequence()) add_source(entry.second, entry.first.Mark());
      if (entry.second.IsSequence()) {
        for (const YAML::Node& source : entry.second) add_source(source, entry.first.Mark());
      }
    }
  }

  std::vector<std::pair<YAML::Node, YAML::Node>> entries;

 private:
  static constexpr int kMaxSources = 64;  // aliases can make a cycle

  void add_source(const YAML::Node& source, const YAML::Mark& mark) {
    if (!source.IsMap())
      throw YAML::Exception(mark, "<< takes a map, such as *defaults, or a list of maps");
    if (++sources_ > kMaxSources) {
      throw YAML::Exception(mark, "<< merges more than 64 maps, or a map into itself");
    }
    add_map(source);
  }

  std::set<std::string> names_;
  int sources_ = 0;
};

}  // namespace

// YAML::Load drops what follows the first document, and YAML::LoadAll never returns from a stray
// comma.
YamlOutline outline_yaml(const std::string& text) {
  OutlineListener listener;
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  if (parser.HandleNextDocument(listener)) parser.HandleNextDocument(listener);
  return listener.outline;
}

std::vector<std::pair<YAML::Node, YAML::Node>> merged_entries(const YAML::Node& map) {
  EntryMerger merger;
  merger.add_map(map);
  return std::move(merger.entries);
}

}  // namespace ternd
