# Every source file here is a program, and a test that passes when the program exits with 0.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  weft_add_program(${name} ${source})
  target_compile_definitions(${name} PRIVATE WEFT_EXAMPLE_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
  add_test(NAME examples/${name} COMMAND ${name})
endforeach()
target_compile_options(gru_effect PRIVATE -fno-exceptions)

option(WEFT_BUILD_MODELS "Add the examples that run published weights, which need stb" OFF)
if(WEFT_BUILD_MODELS)
  add_subdirectory(models)
endif()

option(WEFT_BUILD_TRAINING "Add the example that trains on Fashion-MNIST, which needs MPI and zlib" OFF)
if(WEFT_BUILD_TRAINING)
  add_subdirectory(training)
endif()
