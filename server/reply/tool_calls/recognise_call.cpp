#include "server/reply/tool_calls/recognise_call.h"

#include <algorithm>
#include <initializer_list>

#include "engine/base/json.h"
#include "server/reply/tool_calls/json_copier.h"
#include "server/reply/tool_calls/parameter_reader.h"
#include "server/reply/tool_calls/value_fitter.h"

namespace ternd {
namespace {

namespace json = boost::json;
using Next = CallOpening::Next;

// Qwen2.5-Coder writes any of these in place of <tool_call>.
constexpr std::string_view kWrapperNames[] = {
    "tools", "tool", "tool_calls", "function", "function_call", "function-call", "function_calls"};
constexpr size_t kMaxRepeatedBytes = 64;  // of a marker that is written again and again

// Takes all of the words or none. A constraint applies only to a call that is spelt in full, so a
// reply with some of the words must not count as a call.
bool take_words(Lookahead& in, std::initializer_list<std::string_view> words) {
  return take_markup(in, words).has_value();
}

bool take_key(Lookahead& in, std::string_view quoted) { return take_words(in, {quoted, ":"}); }

bool take_arguments_key(Lookahead& in) {
  return take_key(in, R"("arguments")") || take_key(in, R"("parameters")");
}

// Leaves `in` before the brace.
bool reach_object(Lookahead& in) {
  if (!in.take_word("{")) return false;
  in.go_back_to(in.taken() - 1);
  return true;
}

// Prose that only mentions a call's markup has neither a parameter nor an ending after it.
bool sees_parameters(Lookahead& in, const CallForm& form, bool is_lenient) {
  const size_t start = in.taken();
  const bool found = take_parameter_key(in, form, is_lenient) || take_any_word(in, form.end);
  in.go_back_to(start);
  return found;
}

bool take_fence(Lookahead& in) {
  if (!in.take_word(kCodeFence)) return false;
  for (const char* language : {"json", "tool_call", "tool_code", "xml"}) {
    if (in.take(language)) break;
  }
  return true;
}

bool take_wrapper_tag(Lookahead& in, std::string_view opening) {
  return std::ranges::any_of(kWrapperNames, [&](std::string_view name) {
    return take_words(in, {opening, name, ">"});
  });
}

const json::value* first_member(const json::object& object,
                                std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (const json::value* member = object.if_contains(key)) return member;
  }
  return nullptr;
}

bool defines_tool(const json::object& call, const json::value& schema) {
  const json::value* parameters = call.if_contains("parameters");
  const bool has_schema = parameters != nullptr && parameters->is_object() &&
                          parameters->get_object().contains("properties") &&
                          parameter_types(schema, "properties").bits == 0;
  return !call.contains("arguments") && (has_schema || call.contains("description"));
}

// Returns nothing unless the arguments are an object or the text of one, or stand beside the name.
std::optional<std::string> arguments_of(const json::object& call, const json::value* name,
                                        const json::value& schema, int json_depth) {
  const json::value* given = first_member(call, {"arguments", "parameters"});
  if (given == nullptr) {
    json::object beside;
    for (const auto& member : call) {
      if (&member.value() != name) beside.insert(member);
    }
    const auto is_listed = [&](const auto& member) {
      return parameter_types(schema, member.key()).bits != 0;
    };
    if (std::ranges::all_of(beside, is_listed)) return json_text(beside);
    given = first_member(call, {"args", "input"});
  }
  if (given == nullptr) return std::nullopt;
  if (given->is_null()) return "{}";
  const std::optional<std::string> text =
      given->is_string() ? mended_json(given->get_string(), json_depth) : json_text(*given);
  if (!text || !text->starts_with('{')) return std::nullopt;
  return json_text(try_parse_json(*text, json_depth).value_or(json::object()));
}

}  // namespace

CallOpening CallRecogniser::recognise(Lookahead& in, CallSite site) const {
  const size_t start = in.taken();
  const CallForm* tagged = nullptr;
  bool is_unreadable = false;
  for (const CallForm* form : {form_, parameter_form().get()}) {
    // A list of bare calls is matched here, and a single one as any untagged object is.
    if (form->marker == "{" || (form->is_bare() && site != CallSite::kNoProse)) continue;
    const bool has_marker = in.take(form->marker);
    const bool is_tagged = has_marker && !form->is_bare();
    while (is_tagged && is_lenient_ && in.taken() < start + kMaxRepeatedBytes &&
           in.take_word(form->marker)) {
    }
    if (has_marker || !form->inner_marker.empty()) {
      const bool takes_strays = is_lenient_ && (is_tagged || site != CallSite::kQuoted);
      const CallOpening opening =
          take_head(in, *form, std::span(form->start).subspan(1), is_tagged, takes_strays);
      if (opening.form != nullptr) return opening;
      is_unreadable |= is_tagged && opening.next == Next::kUnreadable;
    }
    if (is_tagged && tagged == nullptr) tagged = form;
    in.go_back_to(start);
  }
  if (tagged == nullptr) return take_untagged(in, site);

  in.take(tagged->marker);
  const bool is_fenced = take_fence(in);
  in.take_word("[");  // SmolLM2 writes a list of calls
  CallOpening opening;
  if (reach_object(in)) {
    opening = take_object(in, true);
    is_unreadable = true;
  }
  if (opening.next == Next::kNone && is_unreadable) opening.next = Next::kUnreadable;
  opening.form = tagged;
  opening.is_tagged = true;
  opening.is_wrapped = opening.wrappers.fence = is_fenced;
  return opening;
}

CallOpening CallRecogniser::recognise_next(Lookahead& in, const CallForm& form) const {
  const size_t start = in.taken();
  skip_markup(in, form.separator);
  const CallOpening opening = take_head(in, form, form.head, true, is_lenient_);
  if (opening.form != nullptr) return opening;
  in.go_back_to(start);
  return {};
}

// The result has a form only if it is a call.
CallOpening CallRecogniser::take_head(Lookahead& in, const CallForm& form,
                                      std::span<const std::string_view> words, bool is_tagged,
                                      bool takes_strays) const {
  const std::optional<std::string_view> name = take_markup(in, words, takes_strays);
  if (!name) return {};
  CallOpening opening{
      .name = *name, .form = &form, .is_tagged = is_tagged, .is_in_object = form.is_in_object};
  const bool has_parameters = form.spelling.parameters.has_value();
  if (!(is_tagged ? tools_->accepts_name(*name) : tools_->offers(*name)))
    return {Next::kUnreadable};
  if (has_parameters && sees_parameters(in, form, takes_strays)) {
    opening.next = Next::kParameters;
  } else if ((!has_parameters || takes_strays) && reach_object(in)) {
    opening.next = Next::kArguments;
  } else {
    return {Next::kUnreadable};
  }
  return opening;
}

CallOpening CallRecogniser::take_untagged(Lookahead& in, CallSite site) const {
  Wrappers wrappers;
  if (is_lenient_ && site != CallSite::kQuoted) {
    wrappers.fence = site == CallSite::kNoProse && take_fence(in);
    wrappers.tag = take_wrapper_tag(in, "<");
    wrappers.fence = wrappers.fence || (wrappers.tag && take_fence(in));
  }
  if (site != CallSite::kNoProse && !wrappers.tag) return {};
  const bool is_listed = is_lenient_ && in.take_word("[");
  const bool is_wrapped = wrappers.fence || wrappers.tag || is_listed;
  if (!reach_object(in)) return {};
  CallOpening opening = take_object(in, false, is_wrapped);
  opening.form = is_lenient_ && !form_->is_bare() ? form_ : tagged_json_form().get();
  opening.is_wrapped = is_wrapped;
  opening.wrappers = wrappers;
  return opening;
}

// `in` is at a brace. If the name comes first, as it usually does, the arguments can stream.
CallOpening CallRecogniser::take_object(Lookahead& in, bool is_tagged, bool is_wrapped) const {
  const size_t start = in.taken();
  in.take("{");
  take_words(in, {R"("type")", ":", R"("function")", ","});
  if (take_key(in, R"("name")")) {
    const std::optional<std::string_view> name = in.take_name("\"", '"');
    if (!name || !tools_->accepts_name(*name)) return {};
    const CallOpening streamed{.next = Next::kArguments, .name = *name, .is_in_object = true};
    if (!is_tagged && !tools_->offers(*name)) {
      const bool is_call = form_->is_bare() && !is_wrapped &&
                           take_words(in, {",", R"("parameters")", ":"}) && reach_object(in);
      return is_call ? streamed : CallOpening{};
    }
    // In a wrapper, `parameters` may begin a tool's definition, which only the whole object shows.
    const bool has_arguments =
        in.take_word(",") && (is_wrapped ? take_key(in, R"("arguments")") : take_arguments_key(in));
    if (has_arguments && reach_object(in)) return streamed;
  } else if (!is_tagged && !take_arguments_key(in) &&
             !(is_lenient_ && (take_key(in, "'name'") || take_key(in, R"("function")")))) {
    return {};
  }
  in.go_back_to(start);
  return {Next::kObject};
}

std::optional<WholeCall> CallRecogniser::read_object(const json::object& object,
                                                     const CallOpening& opening,
                                                     int json_depth) const {
  const bool is_tagged = opening.is_tagged;
  // As in OpenAI's API, the call may lie one level down.
  const json::value* inner = object.contains("name") ? nullptr : object.if_contains("function");
  const json::object& call = inner != nullptr && inner->is_object() ? inner->get_object() : object;
  const json::value* name = first_member(call, {"name", "tool_name", "tool", "function"});
  if (name == nullptr || !name->is_string()) return std::nullopt;
  const std::string_view tool = name->get_string();
  if (!(is_tagged ? tools_->accepts_name(tool) : tools_->offers(tool))) return std::nullopt;
  // Without a marker, a model that lists or describes its tools writes much the same.
  const bool has_arguments = first_member(call, {"arguments", "parameters"}) != nullptr;
  const bool is_plain_call = has_arguments ? !defines_tool(call, tools_->schema(tool))
                                           : call.size() == 1 && !opening.is_wrapped;
  if (!is_tagged && !is_plain_call) return std::nullopt;
  auto arguments = arguments_of(call, name, tools_->schema(tool), json_depth);
  if (!arguments) return std::nullopt;
  return WholeCall{std::string(tool), std::move(*arguments)};
}

// Either of the two may be the inner one.
Wrappers take_wrapper_ends(Lookahead& in, Wrappers open) {
  open.fence = open.fence && !in.take_word(kCodeFence);
  open.tag = open.tag && !take_wrapper_tag(in, "</");
  open.fence = open.fence && !in.take_word(kCodeFence);
  return open;
}

}  // namespace ternd
