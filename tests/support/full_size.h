#pragma once

#include <memory>
#include <string_view>

#include "engine/model/model_runner.h"

// For counting the launches of a GPU whose kernels are skipped.
namespace ternd::test {

// A real model's shapes and number of layers. The weights of its first four serve for all.
std::unique_ptr<ModelRunner> full_size_runner(std::string_view name,
                                              const std::shared_ptr<Backend>& gpu);

// Every page of the sequence is the first, which kernels that are skipped cannot tell.
void run_blank_step(Runner& runner, Position first, int rows);

}  // namespace ternd::test
