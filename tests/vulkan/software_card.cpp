#include "tests/vulkan/software_card.h"

#include <cstdlib>
#include <string>
#include <string_view>

#include "kernels/device_error.h"

namespace ternd::test {
namespace {

struct Search {
  std::optional<vulkan::Card> card;
  std::string reason = "no software driver of Vulkan is installed";
};

const Search& search() {
  static const Search found = [] {
    Search result;
    try {
      for (const vulkan::Card& card : vulkan::list_cards(vulkan::open_api())) {
        if (!card.is_software) continue;
        if (card.info.fault.empty()) return Search{card};
        result.reason = card.info.name + ": " + card.info.fault;
      }
    } catch (const DeviceError& error) {
      result.reason = error.what();
    }
    return result;
  }();
  return found;
}

std::shared_ptr<vulkan::Context> with_tiny_chunks(vulkan::Card card) {
  card.chunk_bytes = 12 << 10;
  card.submission_work = 20'000'000;
  return std::make_shared<vulkan::Context>(vulkan::open_api(), card);
}

}  // namespace

std::optional<checks::Depth> asked_depth() {
  const char* variable = std::getenv("TERND_CHECKS");
  if (variable == nullptr) return std::nullopt;
  const std::string_view asked = variable;
  using enum checks::Depth;
  return asked == "quick" ? kQuick : asked == "hardware" ? kHardware : kThorough;
}

// A run that asks for a depth is there to test Vulkan, and may not pass by skipping.
void SoftwareCard::SetUp() {
  if (search().card) return;
  ASSERT_FALSE(asked_depth()) << search().reason;
  GTEST_SKIP() << search().reason;
}

const vulkan::Card& SoftwareCard::card() { return *search().card; }

std::unique_ptr<Backend> SoftwareCard::open(bool has_tiny_chunks) {
  if (!has_tiny_chunks) return vulkan::make_backend(vulkan::shared_context(card().info.index));
  // Like a shared context, it must not be destroyed after its driver.
  static const auto* const context = new std::shared_ptr(with_tiny_chunks(card()));
  return vulkan::make_backend(*context);
}

}  // namespace ternd::test
