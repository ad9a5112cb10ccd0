#include "server/tenants/usage/backlog.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <fstream>
#include <map>
#include <span>
#include <sstream>
#include <tuple>

#include "server/base/files.h"

namespace ternd {
namespace {

constexpr size_t kWholeRecords = 10'000;
constexpr size_t kMostTotals = 5'000;
constexpr size_t kReservedBytes = 256 << 10;
constexpr size_t kRoomToAppend = 32 << 10;  // after a rewrite, so that few records cause one

// Anyone can make up users' names, so those are the first detail to go.
enum class Users { kKept, kMerged };

void add_to_total(UsageRecord& total, const UsageRecord& record) {
  using R = UsageRecord;
  for (const auto count :
       {&R::prompt_tokens, &R::cached_tokens, &R::completion_tokens, &R::reasoning_tokens,
        &R::queue_ms, &R::prefill_ms, &R::decode_ms, &R::request_count}) {
    total.*count += record.*count;
  }
  total.ended_at_ms = record.ended_at_ms;
  total.clock_offset_ms = record.clock_offset_ms;
}

// Keeps the first `whole` records as they are, and sums the rest into one total for each group that
// a report or a budget can tell apart.
std::vector<UsageRecord> folded(const std::vector<UsageRecord>& records, size_t whole,
                                Users users) {
  using Text = std::string_view;
  std::map<std::tuple<Text, Text, Text, Text, int64_t, int64_t>, size_t> places;
  std::vector<UsageRecord> result;
  for (const UsageRecord& record : records) {
    if (result.size() < whole) {
      result.push_back(record);
      continue;
    }
    const Text user = users == Users::kKept ? Text(record.user) : Text();
    const auto [place, is_new] = places.try_emplace(
        {record.tenant, record.key_id, user, record.model, record.ended_at_ms / kMsPerDay,
         (record.ended_at_ms + record.clock_offset_ms) / kMsPerDay},
        result.size());
    if (is_new) {
      result.push_back({.tenant = record.tenant,
                        .key_id = record.key_id,
                        .user = std::string(user),
                        .model = record.model,
                        .outcome = "folded",
                        .request_count = 0});
    }
    add_to_total(result[place->second], record);
  }
  return result;
}

std::string backlog_text(std::span<const UsageRecord> records) {
  std::string text;
  for (const UsageRecord& record : records) text += serialize(record_values(record)) + '\n';
  return text;
}

}  // namespace

std::filesystem::path Backlog::path_in(const std::filesystem::path& folder, int number) {
  return folder / fmt::format("backlog-{}", number);
}

std::optional<Backlog> Backlog::claim(const std::filesystem::path& path) {
  Descriptor file = open_or_create(path, 0660);
  if (!try_lock_file(file, path)) return std::nullopt;
  if (!reserve_disk(file, 0, kReservedBytes)) fail_system_call("make room in", path);
  Backlog backlog(path, std::move(file));
  backlog.read();
  return backlog;
}

Backlog::Backlog(std::filesystem::path path, Descriptor file)
    : path_(std::move(path)), file_(std::move(file)) {}

bool Backlog::has_moved() const { return !is_file_at(file_, path_); }

void Backlog::add(UsageRecord record) {
  records_.push_back(std::move(record));
  const size_t size = records_.size();
  if (size > kWholeRecords && size % (2 * kMostTotals) == 0) {
    records_ = folded(records_, kWholeRecords, Users::kKept);
    if (records_.size() > kWholeRecords + kMostTotals) {
      records_ = folded(records_, kWholeRecords, Users::kMerged);
    }
    rewrite();
  } else if (is_saved_ && !write(backlog_text({&records_.back(), 1}), saved_bytes_, 0)) {
    rewrite();
  }
}

void Backlog::clear() {
  records_ = {};
  is_saved_ = write("", 0, 0) && truncate_file(file_, kReservedBytes);
}

bool Backlog::save() {
  if (!is_saved_) rewrite();
  return is_saved_;
}

// A last line without its end was cut off by a crash, before its reply was sent.
void Backlog::read() {
  std::ifstream file(path_, std::ios::binary);
  std::string text;
  if (!std::getline(file, text, '\0')) fail_system_call("read", path_);
  text.resize(text.rfind('\n') + 1);
  saved_bytes_ = text.size();
  std::istringstream lines(text);
  boost::json::parse_options options;
  options.allow_invalid_utf8 = true;
  for (std::string line; std::getline(lines, line);) {
    try {
      records_.push_back(record_from_values(boost::json::parse(line, {}, options)));
    } catch (const std::exception&) {
      fail("{} is damaged at line {}; mend or remove that line", path_.string(),
           records_.size() + 1);
    }
  }
}

// The room is taken first, so that a full disk leaves the file as it was.
bool Backlog::write(const std::string& text, size_t offset, size_t spare_bytes) {
  const std::string_view ended(text.c_str(), text.size() + 1);  // with its zero byte
  if (!reserve_disk(file_, offset, ended.size() + spare_bytes) || !write_at(file_, offset, ended)) {
    return false;
  }
  saved_bytes_ = offset + text.size();
  return true;
}

// Writes all records again, with as much detail as there is room for.
void Backlog::rewrite() {
  is_saved_ = write(backlog_text(records_), 0, kRoomToAppend) ||
              write(backlog_text(folded(records_, 1, Users::kKept)), 0, kRoomToAppend) ||
              write(backlog_text(folded(records_, 1, Users::kMerged)), 0, 0);
}

}  // namespace ternd
