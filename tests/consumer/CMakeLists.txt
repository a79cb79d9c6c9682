# A user's project: it takes weft from the source tree WEFT_SOURCE if that is set, and otherwise from an installation.
cmake_minimum_required(VERSION 3.25...3.31)
project(consumer LANGUAGES CXX)

if(WEFT_SOURCE)
  add_subdirectory(${WEFT_SOURCE} weft)
  get_directory_property(extras DIRECTORY ${WEFT_SOURCE} SUBDIRECTORIES)
  if(extras)
    message(FATAL_ERROR "weft added its own programs to a user's build: ${extras}")
  endif()
else()
  find_package(weft 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE weft::weft)
weft_dispatch(consumer twice.cpp ISAS avx2 neon_dotprod)
