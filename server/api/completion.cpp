#include "server/api/completion.h"

namespace ternd::api {

void append_event(const Event& part, Event& whole) {
  whole.choice = part.choice;
  whole.reasoning += part.reasoning;
  whole.text += part.text;
  for (const CallPart& call : part.calls) {
    if (whole.calls.empty() || whole.calls.back().index != call.index) {
      whole.calls.push_back(call);
    } else {
      whole.calls.back().arguments += call.arguments;
    }
  }
  whole.tokens.insert(whole.tokens.end(), part.tokens.begin(), part.tokens.end());
  whole.finish = part.finish;
  whole.stop = part.stop;
  whole.usage = part.usage;
}

}  // namespace ternd::api
