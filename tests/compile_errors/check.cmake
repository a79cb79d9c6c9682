# cmake -DCOMPILER=... -DINCLUDES=... -DPRECOMPILED=... -DSOURCE=... -P check.cmake
#
# One line of SOURCE ends in `// error: some text ... more text`. Compiling SOURCE must give exactly one error, on that
# line, in a short report that holds each piece of text.
cmake_minimum_required(VERSION 3.25)

set(most_lines 25)

function(refuse reason)
  message("${report}\nrefused: ${reason}")
  message(FATAL_ERROR "${SOURCE}")
endfunction()

function(count_matches result pattern text)
  string(REGEX MATCHALL "${pattern}" matches "${text}")
  list(LENGTH matches ${result})
  return(PROPAGATE ${result})
endfunction()

file(READ "${SOURCE}" code)
count_matches(markers "// error: " "${code}")
if(NOT markers EQUAL 1)
  refuse("not one marked line")
endif()
string(REGEX MATCH "^(.*)// error: ([^\n]+)" marked "${code}")
string(REPLACE " ... " ";" fragments "${CMAKE_MATCH_2}")
count_matches(line "\n" "\n${CMAKE_MATCH_1}")

list(TRANSFORM INCLUDES PREPEND -I)
if(code MATCHES "#include <weft/weft.hpp>")
  set(prefix -include "${PRECOMPILED}")
endif()
set(ENV{LC_ALL} C)
execute_process(COMMAND "${COMPILER}" -std=c++20 -fsyntax-only ${INCLUDES} ${prefix} "${SOURCE}" ERROR_VARIABLE report)

# Compilers quote the source, comment included, which would match every fragment.
string(REGEX REPLACE "\n *[0-9]* \\|[^\n]*" "" said "${report}")
# Clang is given a long message in several pieces.
string(REGEX REPLACE "\"}, [a-z:]*Text<[0-9UL]+>{\"" " " said "${said}")

count_matches(errors " error: " "${said}")
if(NOT errors EQUAL 1)
  refuse("not one error but ${errors}")
endif()
string(REGEX MATCH "([^\n]*):[0-9]+: error: " location "${said}")
if(NOT CMAKE_MATCH_1 STREQUAL "${SOURCE}:${line}")
  refuse("wrong line: the error is not on line ${line}")
endif()
count_matches(lines "\n" "${report}")
if(lines GREATER most_lines)
  refuse("too long: ${lines} lines")
endif()
foreach(fragment IN LISTS fragments)
  string(FIND "${said}" "${fragment}" position)
  if(position EQUAL -1)
    refuse("missing text: ${fragment}")
  endif()
endforeach()
