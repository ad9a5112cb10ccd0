#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <string>
#include <vector>

#include "engine/base/values.h"
#include "server/base/process.h"
#include "server/cli/commands.h"
#include "server/config/flag_names.h"

namespace {

int report_failure(const char* cause) {
  std::fprintf(stderr, "ternd: %s\n", cause);
  return EXIT_FAILURE;
}

// llama-server lists its devices with a flag.
std::vector<std::string> read_arguments(int argc, char** argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto flag = std::ranges::find(arguments, "--list-devices");
  if (flag != arguments.end() && (flag == arguments.begin() || arguments.front() == "serve"))
    return {"devices"};
  return arguments;
}

}  // namespace

int main(int argc, char** argv) {
  using namespace ternd;
  try {
    prepare_process();
    const Command commands[] = {
        serve_command(),    run_command(),          pull_command(),   convert_command(),
        inspect_command(),  bench_command(),        tune_command(),   perplexity_command(),
        selftest_command(), check_config_command(), keygen_command(), usage_command(),
        cache_command(),    devices_command(),      reload_command(), service_command()};
    run_command_line(commands, read_arguments(argc, argv));
  } catch (const std::bad_alloc&) {
    return report_failure("out of memory");
  } catch (const std::exception& error) {
    return report_failure(printable(with_flags(message_of(error))).c_str());
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout)) {
    return report_failure("cannot write to standard output");
  }
  return EXIT_SUCCESS;
}
