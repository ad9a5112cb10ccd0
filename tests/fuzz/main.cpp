// ternd_fuzz --target=NAME CORPUS [libFuzzer's flags]

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <optional>
#include <sstream>

#include "engine/base/error.h"
#include "tests/fuzz/json_mutator.h"
#include "tests/fuzz/target.h"
#include "tests/support/files.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace ternd::fuzz {
namespace {

Target chosen_target;
std::optional<JsonMutator> json_mutator;

Target find_target(std::string_view flag) {
  const Target targets[] = {
      gguf_target(),    jinja_target(), tokenizer_target(), schema_target(), tool_call_target(),
      request_target(), regex_target(), gbnf_target(),      lark_target(),   picture_target()};
  for (const Target& target : targets) {
    if (flag == "--target=" + std::string(target.name)) return target;
  }
  std::cerr << "The first argument must be --target= and one of:";
  for (const Target& target : targets) std::cerr << ' ' << target.name;
  std::cerr << '\n';
  std::exit(2);
}

}  // namespace

std::vector<std::string> seed_lines(std::string_view file) {
  std::istringstream text(test::read_file(test::fixture_path("fuzz") / file));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

// A file in place of the corpus is an input to run again.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  chosen_target = find_target(*count > 2 ? (*arguments)[1] : "");
  const std::filesystem::path corpus = (*arguments)[2];
  const std::vector<std::string> seeds = chosen_target.seeds();
  for (size_t i = 0; i < seeds.size() && is_directory(corpus); ++i) {
    test::write_file(corpus / ("seed-" + std::to_string(i)), seeds[i]);
  }
  if (chosen_target.takes_json) json_mutator.emplace(seeds);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  if (json_mutator && seed % 4 != 0) {
    const auto text = json_mutator->mutate({reinterpret_cast<char*>(data), size}, seed);
    if (text && text->size() <= capacity) return std::copy(text->begin(), text->end(), data) - data;
  }
  return LLVMFuzzerMutate(data, size, capacity);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    chosen_target.run({reinterpret_cast<const char*>(data), size});
  } catch (const Error&) {
    // A refusal is a sound answer.
  }
  return 0;
}

}  // namespace ternd::fuzz
