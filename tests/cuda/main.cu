// Runs the tests if there is a GPU. If not, it checks that weft says so, and exits with 77 for "skipped".
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>
#include <weft/cuda/tensor.hpp>

int main(int count, char** arguments) {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) == cudaSuccess && devices > 0) return doctest::Context(count, arguments).run();
  try {
    const weft::CudaTensor<float, 3> zeros;
  } catch (const weft::DeviceError& error) {
    std::printf("skipped: %s\n", error.what());
    return 77;
  }
  return 1;
}
