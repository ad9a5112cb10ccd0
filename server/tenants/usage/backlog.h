#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/descriptor.h"
#include "server/tenants/usage/record.h"

namespace ternd {

// Records that the ledger could not take yet. Those that do not fit are folded into totals, but
// never the first, by which the ledger can tell whether it has them already.
//
// They are also kept in a file, whose room is taken in advance, so that they outlive the process
// even on a full disk. It has a JSON array on each line, and ends at a zero byte.
class Backlog {
 public:
  // Each server that shares a folder has its own, numbered from 0.
  static std::filesystem::path path_in(const std::filesystem::path& folder, int number);

  // Creates the file, or reads what an earlier server left in it. Gives nothing if a running server
  // has it. Throws an Error.
  static std::optional<Backlog> claim(const std::filesystem::path& path);

  const std::vector<UsageRecord>& records() const { return records_; }
  bool has_moved() const;

  // None of these throws.
  void add(UsageRecord record);
  void clear();
  bool save();  // returns whether the file has them all, and tries again if it has not

 private:
  Backlog(std::filesystem::path path, Descriptor file);

  void read();
  bool write(const std::string& text, size_t offset, size_t spare_bytes);
  void rewrite();

  std::filesystem::path path_;
  Descriptor file_;
  std::vector<UsageRecord> records_;
  size_t saved_bytes_ = 0;
  bool is_saved_ = true;
};

}  // namespace ternd
