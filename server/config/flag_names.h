#pragma once

#include <string>

#include "engine/base/message.h"

namespace ternd {

// The message's text, with each setting written as the flag that users know it by.
std::string with_flags(const UserMessage& message);

}  // namespace ternd
