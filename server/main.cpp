#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <vector>

#include "engine/base/values.h"
#include "server/cli/bench_command.h"
#include "server/cli/check_config_command.h"
#include "server/cli/command.h"
#include "server/cli/convert_command.h"
#include "server/cli/inspect_command.h"
#include "server/cli/keygen_command.h"
#include "server/cli/perplexity_command.h"
#include "server/cli/pull_command.h"
#include "server/cli/run_command.h"
#include "server/cli/selftest_command.h"
#include "server/cli/serve_command.h"
#include "server/cli/tune_command.h"
#include "server/cli/usage_command.h"

namespace {

std::vector<ternd::Command> commands() {
  std::vector<ternd::Command> all;
  all.push_back(ternd::serve_command());
  all.push_back(ternd::run_command());
  all.push_back(ternd::pull_command());
  all.push_back(ternd::convert_command());
  all.push_back(ternd::inspect_command());
  all.push_back(ternd::bench_command());
  all.push_back(ternd::tune_command());
  all.push_back(ternd::perplexity_command());
  all.push_back(ternd::selftest_command());
  all.push_back(ternd::check_config_command());
  all.push_back(ternd::keygen_command());
  all.push_back(ternd::usage_command());
  return all;
}

int report_failure(const char* cause) {
  std::fprintf(stderr, "ternd: %s\n", cause);
  return EXIT_FAILURE;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    ternd::run_command_line(commands(), {argv + 1, argv + argc});
  } catch (const std::bad_alloc&) {
    return report_failure("out of memory");
  } catch (const std::exception& error) {
    return report_failure(ternd::printable(error.what()).c_str());
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout)) {
    return report_failure("cannot write to standard output");
  }
  return EXIT_SUCCESS;
}
