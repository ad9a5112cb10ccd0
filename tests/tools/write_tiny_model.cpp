#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <exception>

#include "tests/support/tiny_dflash.h"
#include "tests/support/tiny_model.h"
#include "tests/support/tiny_projector.h"

int main(int argc, char** argv) {
  using namespace ternd::test;
  if (argc != 4 && argc != 5) {
    fmt::print(stderr,
               "usage: write_tiny_model ARCH TYPE OUT.gguf [VARIANT]\n"
               "  ARCH     llama, qwen2, qwen3, qwen3moe, qwen35, qwen35moe, gemma3, gemma4, "
               "gpt-oss or bert\n"
               "           or dflash, a drafter with the variants of support/tiny_dflash.h\n"
               "  TYPE     a weight type such as q8_0, or q2_0-g128, mixed, mixed-low-bit or\n"
               "           mixed-iq2-iq1\n"
               "  VARIANT  any of these, joined by +: pictures, {}, {}, {}, {}\n"
               "For a projector, tiny_projector.h has the variants, and ARCH is one of {},\n"
               "with gemma3-projector for gemma3\n",
               fmt::join(tiny_model_variants(), ", "), fmt::join(tiny_draft_variants(), ", "),
               fmt::join(tiny_pooling_variants(), ", "), fmt::join(tiny_gemma_variants(), ", "),
               fmt::join(kProjectorTypes, ", "));
    return EXIT_FAILURE;
  }
  try {
    const char* variant = argc == 5 ? argv[4] : "plain";
    // Gemma 3 gives its name to a text model and to a projector.
    const std::string_view name = argv[1];
    const std::string_view type = name == "gemma3-projector" ? "gemma3" : name;
    if (name != "gemma3" && std::ranges::count(kProjectorTypes, type) > 0) {
      write_tiny_projector(tiny_projector(type, argv[2], variant), argv[3]);
    } else if (name == "dflash") {
      write_tiny_dflash(argv[2], variant, argv[3]);
    } else {
      write_tiny_model(tiny_model(argv[1], argv[2], variant), argv[3]);
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "write_tiny_model: {}\n", error.what());
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
