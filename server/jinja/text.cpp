#include "server/jinja/text.h"

#include <algorithm>

namespace ternd::jinja {
namespace {

void rewrite_run(Text& out, std::string_view run, Origin origin, const Text::Rewrite& rewrite) {
  constexpr size_t kFlushBytes = 4096;  // the buffer is not metered
  spend(run.size() / 4);
  std::string buffer;
  for (size_t at = 0; at < run.size();) {
    const Character character = character_at(run, at);
    rewrite(character, buffer);
    at += character.bytes.size();
    if (at == run.size() || buffer.size() >= kFlushBytes) {
      out.append(buffer, origin);
      buffer.clear();
    }
  }
}

}  // namespace

void Text::mark_foreign(size_t begin, size_t end) {
  if (begin == end) return;
  if (!foreign_.empty() && foreign_.back().end == begin) {
    foreign_.back().end = end;
  } else {
    foreign_.push_back({begin, end});
  }
}

void Text::append(std::string_view bytes, Origin origin) {
  bytes_.append(bytes);
  if (origin == Origin::kForeign) mark_foreign(size() - bytes.size(), size());
}

void Text::append(const Text& source, size_t begin, size_t end) {
  const size_t base = size();
  bytes_.append(source.view().substr(begin, end - begin));
  auto range = std::partition_point(source.foreign_.begin(), source.foreign_.end(),
                                    [&](const ByteRange& r) { return r.end <= begin; });
  for (; range != source.foreign_.end() && range->begin < end; ++range) {
    mark_foreign(base + std::max(range->begin, begin) - begin,
                 base + std::min(range->end, end) - begin);
  }
}

void Text::append_rewritten(const Text& source, const Rewrite& rewrite) {
  const std::string_view bytes = source.view();
  size_t done = 0;
  for (const ByteRange& range : source.foreign_) {
    rewrite_run(*this, bytes.substr(done, range.begin - done), Origin::kTemplate, rewrite);
    rewrite_run(*this, bytes.substr(range.begin, range.end - range.begin), Origin::kForeign,
                rewrite);
    done = range.end;
  }
  rewrite_run(*this, bytes.substr(done), Origin::kTemplate, rewrite);
}

Text Text::slice(size_t begin, size_t end) const {
  Text part;
  part.append(*this, begin, end);
  return part;
}

}  // namespace ternd::jinja
