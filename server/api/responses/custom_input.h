#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ternd::api::responses {

// Takes a custom tool's free text out of the arguments of the function that stands for it, as they
// arrive.
class CustomInput {
 public:
  // The text that this part of the arguments decides.
  std::string push(std::string_view part);

  // The rest. If the model did not keep to the one parameter, its text is still passed on.
  std::string finish(bool is_cut, int json_depth);

 private:
  enum class Stage { kKey, kText, kDone, kOtherForm };

  void read_key();
  std::string read_text();

  std::string arguments_;
  size_t read_ = 0;
  size_t matched_ = 0;  // of the opening, whitespace aside
  Stage stage_ = Stage::kKey;
};

}  // namespace ternd::api::responses
