#include "engine/grammar/key_rules.h"

#include <algorithm>

namespace ternd::grammar {
namespace {

constexpr size_t kMaxKeyGroups = 64;

// Validators disagree on whether a pattern matches a line break or an unusual space, and so on
// which schemas would apply to a key that has one.
constexpr std::string_view kUndisputedKeys = R"(^[ \S]*$)";

bool admits_any_string(const Shape& shape) {
  return shape.types.has(JsonTypes::kString) && !shape.values && shape.text == nullptr &&
         shape.length.min == 0 && shape.length.max == Bounds::kNone;
}

}  // namespace

KeyRules::KeyRules(const std::vector<const boost::json::object*>& parts,
                   std::optional<std::vector<Shape>> names, SchemaPolicy& policy)
    : policy_(policy), source_(parts.empty() ? nullptr : parts[0]), names_(std::move(names)) {
  if (names_) {
    std::erase_if(*names_, [](const Shape& name) { return !name.types.has(JsonTypes::kString); });
    if (std::ranges::any_of(*names_, admits_any_string)) names_.reset();
  }
  for (const boost::json::object* schema : parts) {
    const auto given = [&](std::string_view keyword) {
      const boost::json::value* value = schema->if_contains(keyword);
      return value != nullptr && !value->is_null() ? value : nullptr;
    };
    Part& part = parts_.emplace_back();
    if (const boost::json::value* listed = given("properties")) part.listed = listed->if_object();
    part.others = given("additionalProperties");
    if (const auto* patterns = given("patternProperties")) read_patterns(*patterns, part);
  }
}

// If a pattern is ignored, any key might have matched it.
void KeyRules::read_patterns(const boost::json::value& patterns, Part& part) {
  static const boost::json::value anything = true;
  if (!patterns.is_object()) return policy_.cannot_enforce("patternProperties", source_);
  for (const auto& entry : patterns.get_object()) {
    policy_.spend(64 + entry.key().size());
    has_patterns_ = true;
    try {
      part.patterns.emplace_back(policy_.patterns().regex(entry.key()), &entry.value());
    } catch (const Error& error) {
      policy_.spend(kCostOfRefusal);
      policy_.cannot_enforce("patternProperties", source_, error.what());
      part.others = &anything;
    }
  }
}

bool KeyRules::describes_others() const { return has_patterns_ || !schemas_of_others().empty(); }

std::optional<std::vector<std::string_view>> KeyRules::listed_names() const {
  if (!names_) return std::nullopt;
  std::vector<std::string_view> listed;
  for (const Shape& name : *names_) {
    if (!name.values) return std::nullopt;
    for (const boost::json::value* value : *name.values) listed.push_back(value->get_string());
  }
  return listed;
}

SchemaSet KeyRules::schemas_of(std::string_view key) const {
  static const boost::json::value nothing = false;
  if (names_) {
    const boost::json::value text = boost::json::string(key);
    const auto admits = [&](const Shape& name) {
      policy_.spend(16 * (key.size() + 1) + (name.values ? 4 * name.values->size() : 0));
      return name.may_admit(text);
    };
    if (std::ranges::none_of(*names_, admits)) return {&nothing};
  }
  SchemaSet schemas;
  for (const Part& part : parts_) {
    const size_t before = schemas.size();
    if (const boost::json::value* own = part.listed ? part.listed->if_contains(key) : nullptr) {
      schemas.push_back(own);
    }
    policy_.spend(16 * (key.size() + 1) * part.patterns.size());
    for (const auto& [pattern, schema] : part.patterns) {
      if (pattern->matches(key)) schemas.push_back(schema);
    }
    if (schemas.size() == before && part.others != nullptr) schemas.push_back(part.others);
  }
  return schemas;
}

SchemaSet KeyRules::schemas_of_others() const {
  SchemaSet schemas;
  for (const Part& part : parts_) {
    if (part.others != nullptr && part.patterns.empty()) schemas.push_back(part.others);
  }
  return schemas;
}

std::optional<std::vector<Shape::KeyGroup>> KeyRules::groups(
    const std::vector<Shape::Property>& listed) const {
  std::vector<Draft> drafts;
  try {
    drafts = unlisted_keys(listed);
    for (const Part& part : parts_) apply(part, drafts);
  } catch (const Error& error) {
    policy_.spend(kCostOfRefusal);
    policy_.cannot_enforce(has_patterns_ ? "patternProperties" : "propertyNames", source_,
                           error.what());
    return std::nullopt;
  }
  std::vector<Shape::KeyGroup> groups;
  for (Draft& draft : drafts) {
    if (draft.is_described || !has_patterns_) groups.push_back(std::move(draft.group));
  }
  return groups;
}

std::vector<KeyRules::Draft> KeyRules::unlisted_keys(
    const std::vector<Shape::Property>& listed) const {
  PatternLibrary& library = policy_.patterns();
  const Pattern* unlisted = has_patterns_ ? library.regex(kUndisputedKeys) : nullptr;
  std::vector<std::string_view> texts;
  for (const Shape::Property& property : listed) texts.push_back(property.name);
  unlisted = library.but_not(unlisted, library.one_of(texts));
  if (!names_) return {Draft{{unlisted, {}}}};
  std::vector<Draft> drafts;
  for (const Shape& name : *names_) {
    texts.clear();
    for (const boost::json::value* value : name.values.value_or(SchemaSet())) {
      texts.push_back(value->get_string());
    }
    const Pattern* keys =
        name.values ? library.one_of(texts) : library.with_length(name.text, name.length);
    drafts.push_back({{library.both(unlisted, keys), {}}});
  }
  return drafts;
}

void KeyRules::apply(const Part& part, std::vector<Draft>& drafts) const {
  for (const auto& [pattern, schema] : part.patterns) drafts = split(drafts, pattern, schema);
  policy_.spend(64 * drafts.size());
  for (Draft& draft : drafts) {
    if (std::exchange(draft.matches_in_part, false) || part.others == nullptr) continue;
    draft.group.schemas.push_back(part.others);
    draft.is_described = true;
  }
}

std::vector<KeyRules::Draft> KeyRules::split(const std::vector<Draft>& drafts,
                                             const Pattern* pattern,
                                             const boost::json::value* schema) const {
  std::vector<Draft> pieces;
  for (const Draft& draft : drafts) {
    policy_.spend(1024 + 16 * draft.group.schemas.size());
    Draft inside{
        {policy_.patterns().both(draft.group.keys, pattern), draft.group.schemas}, true, true};
    inside.group.schemas.push_back(schema);
    Draft outside = draft;
    outside.group.keys = policy_.patterns().but_not(draft.group.keys, pattern);
    if (!inside.group.keys->is_empty()) pieces.push_back(std::move(inside));
    if (!outside.group.keys->is_empty()) pieces.push_back(std::move(outside));
  }
  if (pieces.size() > kMaxKeyGroups) fail("it sorts keys into over {} kinds", kMaxKeyGroups);
  return pieces;
}

}  // namespace ternd::grammar
