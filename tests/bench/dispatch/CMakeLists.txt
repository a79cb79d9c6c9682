# One file of models, dispatched in a baseline program and built for this machine, timed side by side.
cmake_minimum_required(VERSION 3.25...3.31)
project(dispatch_bench LANGUAGES CXX)
add_subdirectory(../../.. weft)
add_compile_options(-O2)

add_library(native OBJECT models.cpp)
target_compile_options(native PRIVATE -march=native)
target_compile_definitions(native PRIVATE PREPARE=prepare_native)
target_link_libraries(native PRIVATE weft::weft)

add_executable(dispatch_bench main.cpp)
target_compile_definitions(dispatch_bench PRIVATE PREPARE=prepare_dispatched)
target_link_libraries(dispatch_bench PRIVATE weft::weft native)
weft_dispatch(dispatch_bench models.cpp)
