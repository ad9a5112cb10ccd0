#pragma once

#include <filesystem>

#include "engine/base/error.h"
#include "server/tenants/usage/database.h"

namespace ternd {

// A ledger that a later ternd has written.
struct NewerLedger : Error {
  using Error::Error;
};

std::filesystem::path ledger_path(const std::filesystem::path& state_dir);

// 0 for an empty file. Throws a NewerLedger.
int ledger_version(Database& ledger);

// Reads all of the file. Throws a DamagedDatabase.
void check_ledger_pages(Database& ledger);

// Creates the tables, or brings them up to date. Throws a NewerLedger.
void upgrade_ledger(Database& ledger);

}  // namespace ternd
