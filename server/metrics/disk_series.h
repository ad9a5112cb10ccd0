#pragma once

#include "engine/disk/disk_stats.h"
#include "server/metrics/scope.h"

namespace ternd::metrics {

// All models share the disk tier, so these series belong to the server.
void add_disk_series(const Scope& in, const DiskStats& disk);

}  // namespace ternd::metrics
