# Joins the builds of one source, the baseline first, into the object OUTPUT, such that the code of a further build can
# be reached only through its WEFT_DISPATCH entries:
# - all its functions and constants become local, so that no linker can take them for another file's inline ones;
# - its static initialisers leave .init_array, and run when the build is first called;
# - its inline variables stay shared, but where they have a first value, which could point to code, it is the baseline's.
cmake_minimum_required(VERSION 3.25)

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Sets `result` to the names of the variables in `object` that have one of nm's `classes` and a matching section.
function(variables result object classes sections)
  execute_process(COMMAND ${NM} --format=sysv --extern-only --defined-only ${object} OUTPUT_FILE ${folder}/symbols
                  COMMAND_ERROR_IS_FATAL ANY)
  file(STRINGS ${folder}/symbols ${result} REGEX "^[^|]*\\|[^|]*\\| *[${classes}] *\\| *(OBJECT|TLS)\\|.*\\|${sections}")
  if(NOT sections STREQUAL "")
    list(FILTER ${result} EXCLUDE REGEX "\\|\\.data\\.rel\\.ro")
  endif()
  list(TRANSFORM ${result} REPLACE " *\\|.*" "")
  return(PROPAGATE ${result})
endfunction()

cmake_path(GET OUTPUT PARENT_PATH folder)
set(link ${COMPILER} -r -nostdlib -fuse-ld=bfd)
set(writable "\\.t?(data|bss)")
file(WRITE ${folder}/initialisers.ld [[
SECTIONS {
  .data.rel.ro.weft_initialisers 0 : ALIGN(8) {
    weft_first_initialiser = .;
    *(SORT_BY_INIT_PRIORITY(.init_array.*) SORT_BY_INIT_PRIORITY(.ctors.*)) *(.init_array .ctors)
    weft_last_initialiser = .;
    QUAD(0)
  }
  /DISCARD/ : { *(.preinit_array .fini_array .fini_array.* .dtors .dtors.*) }
}
]])

list(POP_FRONT OBJECTS baseline)
variables(in_baseline ${baseline} VW "${writable}")
variables(type_infos ${baseline} V "")
list(FILTER type_infos INCLUDE REGEX "^_ZT[IS]")  # some libraries compare exceptions' types by address

# Names that start with two underscores belong to sanitizers.
variables(external ${baseline} BD "${writable}")
list(FILTER external EXCLUDE REGEX "^__")
if(external)
  message(FATAL_ERROR "weft_dispatch: ${SOURCE} defines variables that other files can name, and each build would have "
                      "its own: ${external}. Make them static or inline, or define them in another file.")
endif()

set(isolated "")
foreach(object IN LISTS OBJECTS)
  variables(entries ${object} DR "")
  list(FILTER entries INCLUDE REGEX "_weft_build_")
  if(NOT entries)
    message(FATAL_ERROR "weft_dispatch: ${SOURCE} has no WEFT_DISPATCH")
  endif()
  variables(zeroed ${object} VW "\\.t?bss")
  variables(common ${object} C "")
  string(JOIN "\n" kept ${entries} ${zeroed} ${common} ${in_baseline} ${type_infos})
  file(WRITE ${folder}/kept "${kept}\n")

  list(LENGTH isolated number)
  list(APPEND isolated ${folder}/${number}.o)
  run(${link} -Wl,--force-group-allocation -T ${folder}/initialisers.ld ${object} -o ${folder}/${number}.o)
  run(${OBJCOPY} --keep-global-symbols=${folder}/kept ${folder}/${number}.o)
endforeach()
run(${link} ${baseline} ${isolated} -o ${OUTPUT})
file(REMOVE ${isolated})
