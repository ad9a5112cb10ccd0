#include <optional>

#include "engine/base/values.h"
#include "server/config/config.h"
#include "server/config/setting_rows.h"

namespace ternd {
namespace {

// llama-server spells "as the model has it" -1.
std::optional<int> parse_image_tokens(Text text) {
  if (text == "-1") return std::nullopt;
  return parse_int(text, 1, kMaxTokens);
}

// It also overrides a file's `model.mmproj`.
void drop_projector(Config& config, Text text) {
  if (!parse_boolean(text)) return;
  assign(config, "model.mmproj_auto", "false");
  config.projector.path.clear();
  config.choices.erase("model.mmproj");
}

using namespace sections;

constexpr Setting kPictureSettings[] = {
    {kChat, "model.mmproj", "-mm,--mmproj", "FILE",
     "A projector, with which the model reads pictures",
     [](Config& c, Text v) { c.projector.path = parse_name(v); }, ValueKind::kPath},
    {kDownload, "model.mmproj_auto", "--mmproj-auto", "",
     "With -hf, use the repository's projector (the default)",
     [](Config& c, Text v) { c.projector.is_automatic = parse_boolean(v); }},
    {kDownload, "", "--no-mmproj,--no-mmproj-auto", "", "Fetch and load no projector",
     drop_projector},
    {kChat, "model.mmproj_offload", "--mmproj-offload", "",
     "Put the projector on the GPU (default: if there is room)",
     [](Config& c, Text v) { c.projector.on_gpu = parse_boolean(v); }},
    {kChat, "", "--no-mmproj-offload", "", "Keep it on the CPU",
     [](Config& c, Text v) { switch_off(c, "model.mmproj_offload", v); }},
    {kChat, "model.image_min_tokens", "--image-min-tokens", "N",
     "A small picture is enlarged to so many tokens",
     [](Config& c, Text v) { c.projector.least_tokens = parse_image_tokens(v); }},
    {kChat, "model.image_max_tokens", "--image-max-tokens", "N",
     "A large picture is shrunk to so many tokens",
     [](Config& c, Text v) { c.projector.most_tokens = parse_image_tokens(v); }},
    {kServer, "limits.images", "", "N", "",
     [](Config& c, Text v) { c.server.limits.images = parse_int(v, 0, 1 << 12); }},
    {kServer, "limits.image_pixels", "", "N", "",
     [](Config& c, Text v) { c.server.limits.image_pixels = parse_int(v, 1, 1 << 29); }},
};

}  // namespace

std::span<const Setting> picture_settings() { return kPictureSettings; }

}  // namespace ternd
