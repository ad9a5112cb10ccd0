#pragma once

#include <boost/json/object.hpp>
#include <string>

#include "engine/commands/bench/profile.h"

// A profile as `ternd bench` prints it. Each operation's bandwidth is given as a share of
// `bytes_per_second`.
namespace ternd {

std::string profile_table(const bench::Profile& profile, double bytes_per_second);
boost::json::object profile_json(const bench::Profile& profile, double bytes_per_second);

}  // namespace ternd
