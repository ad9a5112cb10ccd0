#include "engine/load/projector_plan.h"

#include <algorithm>

#include "engine/base/message.h"
#include "engine/vision/tower.h"

namespace ternd {

ProjectorPlan plan_projector(const ProjectorOptions& options) {
  const PictureFormat format(read_projector_spec(*options.file), options.least_tokens,
                             options.most_tokens);
  return {format, measure_tower(*options.file, format), Tower::scratch_bytes(format)};
}

void check_projector_suits(const PictureFormat& format, const gguf::File& file,
                           const ModelSpec& model) {
  const ProjectorSpec& spec = format.spec();
  if (spec.model_width != model.width) {
    fail("it is for another model: its rows have {} values, and this model's have {}",
         spec.model_width, model.width);
  }
  const std::vector<std::string>* tokens = file.metadata().strings("tokenizer.ggml.tokens");
  if (tokens == nullptr || std::ranges::find(*tokens, format.marker()) == tokens->end()) {
    fail("it is for another model: its type is {}, and this model has no token {}",
         projector_name(spec.kind), format.marker());
  }
  if ((spec.kind == ProjectorKind::kQwen) != model.rope.follows_grids()) {
    fail("it is for another model: its type is {}, which does not go with {}",
         projector_name(spec.kind), model.architecture);
  }
  // Such a picture's rows go through the model in one step. This is Gemma's largest size.
  constexpr int kMostJoinedRows = 1120;
  if (model.joins_media() && format.most_tokens() > kMostJoinedRows) {
    throw SettingError(setting::kImageMaxTokens +
                       fmt::format(" may be at most {} for this model", kMostJoinedRows));
  }
}

}  // namespace ternd
