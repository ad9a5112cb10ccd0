#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>

#include "engine/base/sha256.h"
#include "server/pictures/decoding_room.h"
#include "server/pictures/picture_file.h"

namespace ternd::pictures {

// Decodes each picture that a tenant sends for the first time, so that damage is found before the
// request is accepted. Thread-safe.
class PictureChecker {
 public:
  explicit PictureChecker(int64_t max_pixels)
      : small_pixels_(max_pixels / 4), small_room_(2 * small_pixels_), large_room_(max_pixels) {}

  // Throws an Error if the file is damaged, and returns early once `stop` is requested. A picture
  // is remembered only within its tenant and cache scope, so the time taken tells of no other's.
  void check(const PictureFile& file, const std::string& tenant, std::string_view cache_scope,
             const std::stop_token& stop);

 private:
  // When `recent` is full, it replaces `older`.
  struct SoundPictures {
    std::set<Sha256> recent;
    std::set<Sha256> older;
  };

  bool is_known(const std::string& tenant, const Sha256& key);
  void remember(const std::string& tenant, const Sha256& key);

  // Screenshots and most photos have a room of their own, and never wait for a huge picture.
  const int64_t small_pixels_;
  DecodingRoom small_room_;
  DecodingRoom large_room_;
  std::mutex mutex_;
  std::map<std::string, SoundPictures> sound_;  // by tenant
};

}  // namespace ternd::pictures
