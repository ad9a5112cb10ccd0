#pragma once

// This folder finds tool calls in a reply. ReplyParser asks a CallRecogniser wherever markup could
// begin. JsonCopier or ParameterReader then reads the call's arguments.

#include <boost/json/object.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "server/reply/call_form.h"
#include "server/reply/lookahead.h"
#include "server/reply/tool_calls/tool_catalog.h"

namespace ternd {

// What a model may put around a call, though its form has no such thing.
struct Wrappers {
  bool fence = false;
  bool tag = false;  // of its own invention, such as <tools>
};

// Where in a reply a call might begin.
enum class CallSite {
  kNoProse,
  kAfterProse,  // JSON with no tag is an example here
  kQuoted,      // in reasoning or in backticks; any stray without the marker is an example here
};

// How a tool call begins.
struct CallOpening {
  enum class Next {
    kNone,        // this is ordinary text
    kUnreadable,  // it follows a call's marker, but is not a call that can be read
    kParameters,
    kArguments,  // as a JSON object
    kObject,     // a JSON object, which must be read whole to tell whether it is a call
  };

  Next next = Next::kNone;
  std::string_view name;           // the tool, for kParameters and kArguments
  const CallForm* form = nullptr;  // the one whose ending to expect
  bool is_tagged = false;          // it began with that form's marker
  bool is_in_object = false;       // the arguments are a member of a JSON object
  bool is_wrapped = false;         // it has `wrappers`, or stands in square brackets
  Wrappers wrappers;
};

struct WholeCall {
  std::string name;
  std::string arguments;  // a JSON object
};

// Knows the model's own form, the two commonest ones, and a call as a JSON object. A call of a tool
// that was not offered counts only with its marker, or as complete JSON in a form that has none.
class CallRecogniser {
 public:
  // Keeps `form` and `tools`. Unless it `is_lenient`, it takes only what a grammar for the form
  // either constrains or forbids, so that no call escapes its schema.
  CallRecogniser(const CallForm& form, const ToolCatalog& tools, bool is_lenient)
      : form_(&form), tools_(&tools), is_lenient_(is_lenient) {}

  // Decides whether a call starts at `in`, and takes all that precedes its arguments or its object.
  CallOpening recognise(Lookahead& in, CallSite site) const;

  // Takes the start of a further call in `form`'s list of calls, if there is one.
  CallOpening recognise_next(Lookahead& in, const CallForm& form) const;

  // Reads the object of a kObject.
  std::optional<WholeCall> read_object(const boost::json::object& object,
                                       const CallOpening& opening, int json_depth) const;

 private:
  CallOpening take_head(Lookahead& in, const CallForm& form,
                        std::span<const std::string_view> words, bool is_tagged,
                        bool takes_strays) const;
  CallOpening take_object(Lookahead& in, bool is_tagged, bool is_wrapped = false) const;
  CallOpening take_untagged(Lookahead& in, CallSite site) const;

  const CallForm* form_;
  const ToolCatalog* tools_;
  bool is_lenient_;
};

// Takes those ends of the `open` wrappers that come next, and returns the wrappers that stay open.
Wrappers take_wrapper_ends(Lookahead& in, Wrappers open);

}  // namespace ternd
