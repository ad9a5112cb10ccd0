#pragma once

#include <memory>
#include <optional>

#include "engine/vision/picture_runner.h"
#include "tests/support/devices.h"
#include "tests/support/files.h"
#include "tests/support/tiny_projector.h"

namespace ternd::test {

// A tiny projector in a temporary file.
struct ProjectorFile {
  explicit ProjectorFile(const TinyProjector& projector)
      : file((write_tiny_projector(projector, path()), gguf::File::open(path()))) {}

  std::filesystem::path path() const { return folder / "mmproj.gguf"; }

  TemporaryFolder folder;
  gguf::File file;
};

// A projector that runs with no text model.
struct LoadedProjector {
  explicit LoadedProjector(const gguf::File& file, int most_tokens = 30,
                           const std::shared_ptr<Backend>& backend = on_cpu().front().backend)
      : format(read_projector_spec(file), std::nullopt, most_tokens),
        runner(backend, format, load_tower(file, format, *backend)) {}

  // The rows of all of a picture's parts.
  std::vector<float> encode(const std::shared_ptr<const Picture>& picture,
                            double piece_work = 1e30) {
    std::vector<float> all;
    for (const PicturePart& part : format.expand(picture).parts) {
      const std::vector<float> rows = encode_span(runner, part.span, piece_work);
      all.insert(all.end(), rows.begin(), rows.end());
    }
    return all;
  }

  PictureFormat format;
  PictureRunner runner;
};

}  // namespace ternd::test
