#pragma once

// The back end for any GPU with Vulkan 1.3. A Context is an open card with its pipelines, and a
// Stream is one back end's memory and queue of launches. products.h, experts.h, attention.h,
// delta_net.h, rows.h and sampler.h turn the operations into launches of the shaders in shaders/.

#include <memory>
#include <vector>

#include "kernels/driver.h"

namespace ternd::vulkan {

class Context;

// Gives at least one, or throws a DeviceError that says why there is none.
std::vector<DeviceInfo> list_devices();

// A card stays open until the process ends, so that its back ends share their pipelines. Throws a
// DeviceError if it cannot be used.
std::shared_ptr<Context> shared_context(int index);

// The back end may be used from any thread, one at a time.
std::unique_ptr<Backend> make_backend(std::shared_ptr<Context> context);

}  // namespace ternd::vulkan
