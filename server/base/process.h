#pragma once

namespace ternd::http {

// Raises the process's limit on open files as far as `connections` need and the hard limit allows.
// Gives the number of connections, up to that, for which there is then room.
int make_room_for_connections(int connections);

}  // namespace ternd::http
