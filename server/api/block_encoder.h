#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/api/encoder.h"

namespace ternd::api {

// For the dialects in which a reply is one choice, and that a list of blocks: reasoning, text and
// calls, each closed before the next is opened.
class BlockEncoder : public Encoder {
 public:
  void prepare(const CompletionRequest& request) final { json_depth_ = request.rules.json_depth; }
  void note(const Event& event) final { next(event); }
  boost::json::value whole(std::span<const Event> choices, const Usage& usage) final;
  std::string next(const Event& event) final;
  std::string last(const Event& event, const Usage& usage) final;

 protected:
  enum class Kind { kReasoning, kText, kCall };

  int json_depth() const { return json_depth_; }

  // These give events, and also build the reply. `call` is empty for the other kinds, and a block
  // that `is_cut` was ended by the limit on tokens.
  virtual std::string open_block(Kind kind, const CallPart& call) = 0;
  virtual std::string extend_block(std::string_view text) = 0;
  virtual std::string close_block(bool is_cut) = 0;

  // Once the last block is closed: the whole reply, or the events that end the stream.
  virtual boost::json::object reply(const Event& last, const Usage& usage) = 0;
  virtual std::string end_stream(const Event& last, const Usage& usage) = 0;

 private:
  std::string add(Kind kind, std::string_view text, const CallPart& call = {});
  std::string close_any(bool is_cut);

  std::optional<Kind> open_;
  int open_call_ = 0;
  int json_depth_ = 0;
};

}  // namespace ternd::api
