#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ternd::fuzz {

// A parser under test. It may refuse any input by throwing an Error; any other exception, a
// sanitizer's report, a failed TERND_CHECK or a hang is a fault.
struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  std::vector<std::string> (*seeds)();
  bool takes_json = false;
};

Target gguf_target();
Target jinja_target();
Target tokenizer_target();
Target schema_target();
Target regex_target();
Target gbnf_target();
Target lark_target();
Target tool_call_target();
Target request_target();
Target picture_target();

// The lines of a file in tests/fixtures/fuzz.
std::vector<std::string> seed_lines(std::string_view file);

}  // namespace ternd::fuzz
