#pragma once

// This folder holds the routes. A dialect's subfolder reads a body into the CompletionRequest
// below, ActiveCompletion runs it, and the dialect's Encoder writes the resulting Events. A choice
// is one of the `n` replies to a prompt.

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/interface/request.h"
#include "server/api/picture_reader.h"
#include "server/chat/chat_template.h"
#include "server/reply/reply_format.h"
#include "server/reply/text/line_cutter.h"

namespace ternd::api {

inline constexpr int kNoTokenLimit = std::numeric_limits<int>::max();

// A prompt that the model continues as it is, with no chat template.
using RawPrompt = std::variant<std::string, std::vector<Token>>;

struct CompletionRequest {
  std::variant<Conversation, std::vector<RawPrompt>> input;
  std::vector<Token> earlier_tokens;  // they go before a Conversation's prompt
  std::string input_field;            // the dialect's name for `input`, for errors
  int choices = 1;                    // how many for each prompt; choice i draws with seed + i
  int max_tokens = kNoTokenLimit;
  SamplingParams sampling;
  std::vector<std::string> stops;
  bool ignore_end_tokens = false;
  std::optional<int> top_logprobs;  // if set, events carry their tokens
  bool reports_tokens = false;      // they do so even with no log-probabilities
  bool reports_progress = false;    // a stream has events while the prompt is computed
  bool reports_usage = false;       // every event of a stream has its `usage`
  bool echo = false;                // each choice starts with its prompt
  bool reuse_cache = true;
  std::string cache_salt;
  bool stream = false;
  ReplyRules rules;
  // These are for filling in the middle.
  std::vector<Token> end_tokens;  // in addition to the model's own
  std::vector<Position> resume_points;
  LineLimits line_limits;
  std::vector<SentPicture> pictures;  // those of a Conversation
};

struct ScoredToken {
  SampledToken sample;
  bool has_logprob = true;  // a prompt's first token has none
  size_t offset = 0;        // in characters, from the start of the prompt
};

// The next part of one tool call. Its first part, and no other, has the id and the name.
struct CallPart {
  int index = 0;  // among the choice's calls
  std::string id;
  std::string name;
  std::string arguments;  // the parts join to a JSON object, unless it is cut off or malformed
};

// Each prompt is counted once, however many choices it has. Times are those of the slowest choice.
struct Usage {
  int64_t prompt_tokens = 0;  // cached ones included
  int64_t cached_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t reasoning_tokens = 0;  // included in generated_tokens
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;  // included in drafted_tokens
  double load_seconds = 0;      // of waiting for the model
  double queue_seconds = 0;
  double prefill_seconds = 0;
  double decode_seconds = 0;
};

struct PromptProgress {
  int64_t total = 0;
  int64_t cached = 0;
  int64_t done = 0;  // cached tokens included
  double seconds = 0;
};

enum class Finish { kEndToken, kStopString, kLength, kToolCalls };

// The next part of one choice. Appended to each other, a choice's events are the whole of it.
// Within one event, the reasoning comes before the text, and the text before the calls.
struct Event {
  int choice = 0;  // counted over all prompts
  std::string text;
  std::vector<ScoredToken> tokens;  // their text may be held back for a later event
  std::optional<Finish> finish;     // in the last event, which has no text
  std::string stop;                 // the string that caused kStopString
  std::string reasoning;
  std::vector<CallPart> calls;
  std::optional<PromptProgress> progress;  // in an event that carries nothing else
  std::optional<Usage> usage;  // of this choice alone, so far; a choice's last event always has it
};

// Adds a choice's next event to those before it. `whole` then has one part for each call.
void append_event(const Event& part, Event& whole);

}  // namespace ternd::api
