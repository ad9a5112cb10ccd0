#include "server/base/logging.h"

#include <spdlog/async.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/ansicolor_sink.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/json/value.hpp>

#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "server/base/journal_lines.h"
#include "server/base/log_target.h"

namespace ternd {
namespace {

namespace json = boost::json;

// Exists only when the log is in JSON. Its messages are JSON already.
constexpr const char* kEventLogger = "event";

spdlog::level::level_enum spdlog_level(LogLevel level) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                   spdlog::level::warn, spdlog::level::err};
  return kLevels[static_cast<int>(level)];
}

std::string json_string(std::string_view text) {
  return json_text(json::string(to_valid_utf8(text)));
}

// The message as a JSON string.
class QuotedMessage final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& line, const std::tm&,
              spdlog::memory_buf_t& output) override {
    const std::string text = json_string({line.payload.data(), line.payload.size()});
    output.append(text.data(), text.data() + text.size());
  }

  std::unique_ptr<spdlog::custom_flag_formatter> clone() const override {
    return std::make_unique<QuotedMessage>();
  }
};

// Writes what another formatter does, in lines from which journald takes the priority.
class JournalFormatter final : public spdlog::formatter {
 public:
  explicit JournalFormatter(std::unique_ptr<spdlog::formatter> plain) : plain_(std::move(plain)) {}

  void format(const spdlog::details::log_msg& line, spdlog::memory_buf_t& output) override {
    constexpr int kPriorities[] = {7, 7, 6, 4, 3, 2, 6};  // syslog's, for each of spdlog's levels
    spdlog::memory_buf_t message;
    plain_->format(line, message);
    const std::string text =
        journal_lines(kPriorities[line.level], {message.data(), message.size()});
    output.append(text.data(), text.data() + text.size());
  }

  std::unique_ptr<spdlog::formatter> clone() const override {
    return std::make_unique<JournalFormatter>(plain_->clone());
  }

 private:
  std::unique_ptr<spdlog::formatter> plain_;
};

void set_log_formatter(spdlog::logger& logger, std::unique_ptr<spdlog::formatter> formatter) {
  if (log_target() == LogTarget::kJournal) {
    formatter = std::make_unique<JournalFormatter>(std::move(formatter));
  }
  logger.set_formatter(std::move(formatter));
}

const char* text_log_pattern() {
  switch (log_target()) {
    case LogTarget::kTerminal: return "\r\033[K%T %^%l%$: %v";  // it first erases any progress bar
    case LogTarget::kJournal: return "%v";  // the journal keeps the time and the priority itself
    case LogTarget::kFile:
    case LogTarget::kPipe: break;
  }
  return "%Y-%m-%d %T.%e %l: %v";
}

std::shared_ptr<spdlog::logger> make_logger(const std::string& name, LogLevel level) {
  auto logger = std::make_shared<spdlog::logger>(
      name, std::make_shared<spdlog::sinks::ansicolor_sink<spdlog::details::console_mutex>>(
                log_stream(), spdlog::color_mode::automatic));
  logger->set_level(spdlog_level(level));
  return logger;
}

void write_json_lines(spdlog::logger& logger, std::string_view message_flag) {
  auto formatter = std::make_unique<spdlog::pattern_formatter>(spdlog::pattern_time_type::utc);
  formatter->add_flag<QuotedMessage>('*').set_pattern(
      fmt::format(R"({{"time":"%Y-%m-%dT%T.%eZ","level":"%l","message":{}}})", message_flag));
  set_log_formatter(logger, std::move(formatter));
}

// A client's text is quoted unless it is one plain word, so it cannot pass for another field.
std::string field_text(const json::value& value, bool as_json) {
  if (!value.is_string()) return json_text(value);
  const std::string_view text = value.get_string();
  const auto is_plain = [](char c) { return c > ' ' && c <= '~' && c != '"' && c != '='; };
  const bool is_word = !text.empty() && std::ranges::all_of(text, is_plain);
  return is_word && !as_json ? std::string(text) : json_string(text);
}

// Replaces each logger with a `Logger` that has its name, its level and its sink.
template <typename Logger, typename... More>
void replace_loggers(const More&... more) {
  const auto like = [&](const spdlog::logger& old) {
    auto logger = std::make_shared<Logger>(old.name(), old.sinks().front(), more...);
    logger->set_level(old.level());
    return logger;
  };
  if (const auto events = spdlog::get(kEventLogger)) {
    spdlog::drop(kEventLogger);
    spdlog::register_logger(like(*events));
  }
  spdlog::set_default_logger(like(*spdlog::default_logger()));
}

}  // namespace

BackgroundLog::BackgroundLog() {
  // A file has no reader to wait for, and written directly it has the last lines before a crash.
  if (log_target() == LogTarget::kFile) return;
  constexpr size_t kQueuedLines = 4096;
  spdlog::init_thread_pool(kQueuedLines, 1);
  replace_loggers<spdlog::async_logger>(spdlog::thread_pool(),
                                        spdlog::async_overflow_policy::overrun_oldest);
}

BackgroundLog::~BackgroundLog() {
  replace_loggers<spdlog::logger>();
  spdlog::details::registry::instance().set_tp(nullptr);
}

int64_t dropped_log_lines() {
  const auto queue = spdlog::thread_pool();
  return queue ? static_cast<int64_t>(queue->overrun_counter()) : 0;
}

void report_dropped_log_lines() {
  static int64_t reported = 0;
  if (dropped_log_lines() == reported) return;
  spdlog::warn("{} lines of the log have been dropped, since standard error was not read in time",
               dropped_log_lines());
  reported = dropped_log_lines();  // this line may have dropped another
}

void start_logging(LogLevel level, LogFormat format) {
  const auto logger = make_logger("ternd", level);
  spdlog::drop(kEventLogger);
  if (format == LogFormat::kJson) {
    const auto events = make_logger(kEventLogger, level);
    write_json_lines(*logger, "%*");
    write_json_lines(*events, "%v");
    spdlog::register_logger(events);
  } else {
    set_log_formatter(*logger, std::make_unique<spdlog::pattern_formatter>(text_log_pattern()));
  }
  spdlog::set_default_logger(logger);
}

void log_event(LogLevel level, std::string_view name, const json::object& fields) {
  const auto events = spdlog::get(kEventLogger);
  const bool as_json = events != nullptr;
  std::string line = as_json ? json_string(name) : std::string(name);
  for (const auto& field : fields) {
    line += fmt::format(fmt::runtime(as_json ? R"(,"{}":{})" : " {}={}"),
                        std::string_view(field.key()), field_text(field.value(), as_json));
  }
  (as_json ? events : spdlog::default_logger())->log(spdlog_level(level), "{}", line);
}

}  // namespace ternd
