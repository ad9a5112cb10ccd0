#pragma once

#include <fmt/core.h>

#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>
#include <chrono>
#include <ctime>
#include <string>

#include "tests/support/files.h"

// What tests/tools/make_jinja_fixtures.py gave to jinja2, and what it got back.
namespace ternd::test {

inline boost::json::value jinja_fixture(const std::string& name) {
  return boost::json::parse(read_file(fixture_path("jinja/" + name)));
}

// 64-bit FNV-1a.
inline boost::json::value digest(std::string_view text) {
  uint64_t state = 0xCBF29CE484222325;
  for (const unsigned char byte : text) state = (state ^ byte) * 0x100000001B3;
  return boost::json::string(fmt::format("{:016x}", state));
}

// 7 March 2025, 14:05:09, local time.
inline std::chrono::system_clock::time_point jinja_fixture_time() {
  std::tm time{.tm_sec = 9,
               .tm_min = 5,
               .tm_hour = 14,
               .tm_mday = 7,
               .tm_mon = 2,
               .tm_year = 125,
               .tm_isdst = -1};
  return std::chrono::system_clock::from_time_t(std::mktime(&time));
}

}  // namespace ternd::test
