#include "tests/emulator/control.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tests/emulator/device.h"

namespace ternd::emulator {
namespace {

const char* variable(const std::string& name) {
  return std::getenv(("TERND_EMULATOR_" + name).c_str());
}

template <typename T>
void read_number(const std::string& name, T& value) {
  if (const char* text = variable(name)) value = static_cast<T>(std::stoll(text));
}

template <typename T>
void read_choice(const std::string& name, T& value, std::initializer_list<std::string_view> words) {
  const char* text = variable(name);
  if (text == nullptr) return;
  const auto* found = std::find(words.begin(), words.end(), text);
  if (found == words.end())
    throw std::invalid_argument("the emulator knows no " + name + " " + text);
  value = static_cast<T>(found - words.begin());
}

std::vector<Card> read_more_cards() {
  const char* text = variable("MORE_CARDS");
  std::istringstream list(text != nullptr ? text : "");
  std::vector<Card> cards;
  for (std::string card; std::getline(list, card, ',');) {
    cards.push_back({std::stoll(card), std::stoi(card.substr(card.find(':') + 1))});
  }
  return cards;
}

Settings from_environment() {
  Settings read;
  read_choice("ORDER", read.order, {"forward", "reversed", "shuffled"});
  read_choice("CONDITION", read.condition, {"working", "absent", "no_driver", "broken", "too_old"});
  read_number("MEMORY_BYTES", read.memory_bytes);
  read_number("MULTIPROCESSORS", read.multiprocessors);
  read_number("ARCHITECTURE", read.architecture);
  read_number("SHARED_BYTES", read.shared_bytes);
  read_number("DRIVES_DISPLAY", read.drives_display);
  read_number("GRAPH_BYTES_PER_LAUNCH", read.graph_bytes_per_launch);
  read_number("KEEPS_GRAPH_MEMORY", read.keeps_graph_memory);
  read_number("SKEWS_MMA", read.skews_mma);
  read_number("SKIPS_KERNELS", read.skips_kernels);
  read_number("SKIPS_STEPS", read.skips_steps);
  read_number("PINNABLE_BYTES", read.pinnable_bytes);
  read_number("FAILING_SYNCHRONIZATION", read.failing_synchronization);
  read_number("FAILING_GRAPH_LAUNCH", read.failing_graph_launch);
  read_number("HIDES_MEMORY", read.hides_memory);
  read.more_cards = read_more_cards();
  return read;
}

}  // namespace

Settings& settings() {
  static Settings current = from_environment();
  return current;
}

Counters& counters() {
  static Counters current;
  return current;
}

void reset() {
  settings() = from_environment();
  counters() = {};
  device().failure.clear();
  for (GraphMemory& graphs : device().graphs) graphs.most_bytes = graphs.bytes;
  current_card = 0;
}

}  // namespace ternd::emulator
