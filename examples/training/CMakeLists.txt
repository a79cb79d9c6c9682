set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(OpenMP REQUIRED)
find_package(ZLIB REQUIRED)

weft_add_program(fashion_mnist EXCLUDE_FROM_ALL fashion_mnist.cpp)
target_link_libraries(fashion_mnist PRIVATE MPI::MPI_CXX OpenMP::OpenMP_CXX ZLIB::ZLIB)
