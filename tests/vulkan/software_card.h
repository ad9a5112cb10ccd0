#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <optional>

#include "kernels/checks/check.h"
#include "kernels/vulkan/context.h"
#include "kernels/vulkan/vulkan_backend.h"

namespace ternd::test {

// TERND_CHECKS is `quick`, `thorough` or `hardware`. Without it, a run has only a few checks, since
// a software driver takes long to compile each pipeline.
std::optional<checks::Depth> asked_depth();

// Skips a test unless there is a software driver, such as Mesa's lavapipe.
class SoftwareCard : public testing::Test {
 protected:
  void SetUp() override;

  static const vulkan::Card& card();

  // With tiny chunks, each chunk of a pool or a matrix holds a page or a few panels, and a
  // submission ends after a few launches.
  static std::unique_ptr<Backend> open(bool has_tiny_chunks = false);
};

}  // namespace ternd::test
