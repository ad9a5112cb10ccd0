#pragma once

#include <boost/json/object.hpp>
#include <cstdint>
#include <string_view>

namespace ternd {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

enum class LogFormat { kText, kJson };

// Sends the log to standard error, which leaves standard output to a command's result. Not to be
// called once other threads log.
void start_logging(LogLevel level, LogFormat format);

// While one exists, no thread waits for a reader of standard error: lines queue for a thread of
// their own, and the oldest give way if there are too many. Create it before other threads log, and
// destroy it, which writes the rest, after they have ended.
class BackgroundLog {
 public:
  BackgroundLog();
  ~BackgroundLog();
  BackgroundLog(const BackgroundLog&) = delete;
  BackgroundLog& operator=(const BackgroundLog&) = delete;
};

int64_t dropped_log_lines();

// Logs the number of dropped lines if it has grown. Only one thread may call it.
void report_dropped_log_lines();

// A line for programs to read: "NAME key=value ...", or in JSON one member for each field.
void log_event(LogLevel level, std::string_view name, const boost::json::object& fields);

}  // namespace ternd
