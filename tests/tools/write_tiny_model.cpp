#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <exception>

#include "tests/support/tiny_model.h"

int main(int argc, char** argv) {
  using namespace ternd::test;
  if (argc != 4 && argc != 5) {
    fmt::print(stderr,
               "usage: write_tiny_model ARCH TYPE OUT.gguf [VARIANT]\n"
               "  ARCH     llama, qwen2, qwen3, qwen3moe, qwen35, qwen35moe, gemma3, gemma4, "
               "gpt-oss or bert\n"
               "  TYPE     a weight type such as q8_0, or q2_0-g128, mixed or mixed-low-bit\n"
               "  VARIANT  any of these, joined by +: {}, {}, {}, {}\n",
               fmt::join(tiny_model_variants(), ", "), fmt::join(tiny_draft_variants(), ", "),
               fmt::join(tiny_pooling_variants(), ", "), fmt::join(tiny_gemma_variants(), ", "));
    return EXIT_FAILURE;
  }
  try {
    write_tiny_model(tiny_model(argv[1], argv[2], argc == 5 ? argv[4] : "plain"), argv[3]);
  } catch (const std::exception& error) {
    fmt::print(stderr, "write_tiny_model: {}\n", error.what());
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
