#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

// What the server asks the system about its own process and machine.
namespace ternd {

// The first thing that the program does. On Windows it sets up the console and the standard
// streams.
void prepare_process();

// Whether systemd or Windows' service manager started this process.
bool runs_as_service();

bool is_terminal(std::FILE* stream);

// The width of the terminal on standard error.
size_t terminal_columns();

std::string host_name();

std::vector<std::string> environment_names();

// Seconds on a clock that nobody can set. It runs while the machine sleeps.
double seconds_since_boot();

// Raises the limit on open files toward `wanted`, as far as the hard limit allows, and gives the
// lesser of the two.
int64_t raise_open_file_limit(int64_t wanted);

// For a socket that is about to listen. It lets a restart take the port at once, and lets no other
// program share it.
void claim_port_alone(uintptr_t socket);

// Gives the heap's unused pages back to the system.
void release_free_memory();

}  // namespace ternd
