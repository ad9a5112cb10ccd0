#include "server/pictures/picture_checker.h"

#include <span>
#include <utility>

namespace ternd::pictures {
namespace {

constexpr size_t kRecentPictures = 4096;

}  // namespace

void PictureChecker::check(const PictureFile& file, const std::string& tenant,
                           std::string_view cache_scope, const std::stop_token& stop) {
  const Sha256 key =
      sha256_of({std::as_bytes(std::span(file.digest())), std::as_bytes(std::span(cache_scope))});
  DecodingRoom& room = file.pixels() <= small_pixels_ ? small_room_ : large_room_;
  if (is_known(tenant, key) || room.run(tenant, file.pixels(), stop, [&] { file.check(); })) {
    remember(tenant, key);
  }
}

bool PictureChecker::is_known(const std::string& tenant, const Sha256& key) {
  const std::lock_guard lock(mutex_);
  const SoundPictures& sound = sound_[tenant];
  return sound.recent.contains(key) || sound.older.contains(key);
}

void PictureChecker::remember(const std::string& tenant, const Sha256& key) {
  const std::lock_guard lock(mutex_);
  SoundPictures& sound = sound_[tenant];
  if (sound.recent.size() == kRecentPictures) sound.older = std::exchange(sound.recent, {});
  sound.recent.insert(key);
}

}  // namespace ternd::pictures
