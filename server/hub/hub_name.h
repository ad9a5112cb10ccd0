#pragma once

#include <string>
#include <string_view>

namespace ternd {

// A model on huggingface.co. Each part is safe to use in a path or a URL.
struct HubName {
  std::string owner;
  std::string repo;
  std::string quant;  // empty leaves the choice to us

  std::string repository() const { return owner + '/' + repo; }
};

// Whether `text` starts with "hf:".
bool is_hub_name(std::string_view text);

// Reads "owner/repo[:quant]", with or without "hf:". Throws an Error for anything else.
HubName parse_hub_name(std::string_view text);

// The result starts with "hf:".
std::string to_string(const HubName& name);

}  // namespace ternd
