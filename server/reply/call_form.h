#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/reply/markup.h"

namespace ternd {

// Arguments that are written one by one, a string as it is and any other value as JSON:
//   key_opening KEY before_string VALUE value_closing gap
struct ParameterSpelling {
  std::string key_opening;    // <parameter=
  std::string before_string;  // >\n
  std::string before_other;   // the same, unless the form says which values are strings
  std::string value_closing;  // \n</parameter>
  std::string gap;            // white space
};

// How a model writes its calls, in markup with slots:
//   opening head ARGUMENTS tail separator head ARGUMENTS tail closing
struct CallSpelling {
  std::string opening;
  std::string head;  // has the name's slot
  std::string tail;
  std::string separator;
  std::string closing;
  std::optional<ParameterSpelling> parameters;  // without them, the arguments are a JSON object
  std::string quote;                            // what that object has in place of ", if anything
  bool allows_several = true;
};

// A spelling, cut into the words that its readers look for.
struct CallForm {
  explicit CallForm(CallSpelling calls);
  CallForm(const CallForm&) = delete;  // the words are views into `spelling`
  CallForm& operator=(const CallForm&) = delete;

  // Its calls are bare JSON, and so count only where no prose precedes them.
  bool is_bare() const { return marker == "{" || marker == "["; }

  // Fills every slot of the name, since a head may repeat it, and so may a tail.
  std::string with_name(std::string markup, std::string_view name) const;

  // The bytes with which a grammar begins a call of this tool, and which tell it from an answer.
  std::string telling_start(std::string_view name) const;

  CallSpelling spelling;
  std::string text;  // all of its markup, which differs for any two forms

  Words start;  // the opening and the head
  Words head;
  Words tail;  // less the end of any object that holds the arguments
  Words separator;
  Words closing;
  Words end;  // the tail and the closing

  std::string_view marker;        // the first word, which sets a call apart from prose
  std::string_view inner_marker;  // the second, if that would do so too: <function=
  std::string_view name_marker;   // the last tag before the name, or else `marker`
  bool is_in_object = false;      // the arguments are a member of a JSON object

  // These are set if there are parameters.
  Words string_key;  // from the key's opening to a string
  Words other_key;
  std::string_view value_end;  // the value's closing, less a line break before it
};

using CallFormPtr = std::shared_ptr<const CallForm>;

// The two commonest forms. Models stray into them, whatever their template shows.
const CallFormPtr& tagged_json_form();  // <tool_call>{"name": ..., "arguments": {...}}</tool_call>
const CallFormPtr& parameter_form();    // <tool_call><function=NAME><parameter=KEY>...

// gpt-oss's. ChannelParser and add_channel_reply know its variants, and do not read these words.
const CallFormPtr& channel_form();

}  // namespace ternd
