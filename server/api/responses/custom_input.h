#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ternd::api::responses {

// Takes a custom tool's free text out of the arguments of the function that stands for it, as they
// arrive.
class CustomInput {
 public:
  // Returns the text that this part of the arguments completes.
  std::string push(std::string_view part);

  // Returns the remaining text. What the model wrote under other parameters is passed on too.
  std::string finish(bool is_cut, int json_depth);

 private:
  enum class Stage { kKey, kText, kDone, kOtherForm };

  void read_key();
  std::string read_text();

  std::string arguments_;
  size_t read_ = 0;
  size_t matched_ = 0;  // how much of {"input":" has been read, white space aside
  Stage stage_ = Stage::kKey;
};

}  // namespace ternd::api::responses
