#pragma once

#include <boost/json/object.hpp>
#include <string_view>

namespace ternd {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

enum class LogFormat { kText, kJson };

// Sends the log to standard error, which leaves standard output to a command's result. Not to be
// called once other threads log.
void start_logging(LogLevel level, LogFormat format);

// A line for programs to read: "NAME key=value ...", or in JSON one member for each field.
void log_event(LogLevel level, std::string_view name, const boost::json::object& fields);

}  // namespace ternd
