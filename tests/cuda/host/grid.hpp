// Runs a kernel's threads on the CPU.
#pragma once

#include <cuda_runtime.h>

namespace host_device {

/// Calls `call(kernel, argument)` as each thread of the grid. One grid runs at a time.
void run_grid(const cudaLaunchConfig_t& configuration, void (*call)(void (*)(), const void*), void (*kernel)(),
              const void* argument);

}  // namespace host_device
