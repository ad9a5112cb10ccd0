#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/api/encoder.h"

namespace ternd::api {

// The base for dialects whose reply is a single list of blocks: reasoning, text and calls. Each
// block is closed before the next is opened.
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

  // These return stream events, and also build the whole reply. `call` is empty unless the block is
  // a call. A block `is_cut` if the limit on tokens ended it.
  virtual std::string open_block(Kind kind, const CallPart& call) = 0;
  virtual std::string extend_block(std::string_view text) = 0;
  virtual std::string close_block(bool is_cut) = 0;

  // One of these is called once the last block is closed, for a whole reply or for a stream.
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
