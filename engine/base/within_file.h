#pragma once

#include <filesystem>

#include "engine/base/message.h"

namespace ternd {

// Runs `work`, and puts "PATH: " before the message of any Error that it throws.
template <typename Work>
auto within_file(const std::filesystem::path& path, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw SettingError(path.string() + ": " + message_of(error));
  }
}

}  // namespace ternd
