#pragma once

#include <filesystem>
#include <string_view>

#include "engine/base/error.h"
#include "server/tenants/usage/database.h"

namespace ternd {

// A ledger that a later ternd has written.
struct NewerLedger : Error {
  using Error::Error;
};

std::filesystem::path ledger_path(const std::filesystem::path& state_dir);

// Gives the name of one of the ledger's companions, such as usage.db-wal.
std::filesystem::path with_suffix(std::filesystem::path path, std::string_view suffix);

// Gives a free name beside the ledger, such as usage.damaged-1.db.
std::filesystem::path name_beside(const std::filesystem::path& ledger, std::string_view label);

// Gives 0 for an empty file. Throws a NewerLedger.
int ledger_version(Database& ledger);

// Reads all of the file. Throws a DamagedDatabase.
void check_ledger_pages(Database& ledger);

// Creates the tables, or brings them up to date. Throws a NewerLedger.
void upgrade_ledger(Database& ledger);

}  // namespace ternd
