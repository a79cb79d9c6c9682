// Run with mpirun on two or more processes. Exits with 0 if <weft/mpi.hpp> does what it says.
#include <cstdio>
#include <weft/mpi.hpp>

using namespace weft;

namespace {

struct Parts {
  Tensor<float, dyn> wide{1, 2};
  Tensor<bf16> narrow;
  Tensor<int> count;
  double number = 0;
  WEFT_FIELDS(wide, narrow, count, number);
};

bool works(int rank, int processes) {
  Parts parts;
  parts.narrow = 3;
  parts.count = rank;
  parts.number = rank + 1;
  mpi::sum(parts);
  const auto all = static_cast<float>(processes);
  bool right = parts.wide(1) == 2 * all && static_cast<float>(parts.narrow.item()) == 3 * all &&
               parts.count.item() == rank && 2 * parts.number == processes * (processes + 1);
  mpi::broadcast(parts.count, 1);
  right = right && parts.count.item() == 1;

  Tensor<float, dyn> uneven = ones<float>(rank + 1);
  try {
    mpi::sum(uneven);
  } catch (const ShapeError&) {
    return right && uneven(0) == 1;
  }
  return false;
}

}  // namespace

int main() try {
  int rank = 0, processes = 0;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &processes);
  const bool right = works(rank, processes);
  MPI_Finalize();
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
