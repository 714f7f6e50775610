# keel-sim: the real layers, compiled again with instrument.h, under a simulated machine.
set(real)
foreach(layer log recovery engine collective)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${layer}/*.c)
    list(APPEND real ${sources})
endforeach()
file(GLOB own CONFIGURE_DEPENDS *.c)
list(FILTER own EXCLUDE REGEX "/main.c$")

add_library(simulator STATIC ${real} ${own})
# These two sanitizers cannot follow stacks that are switched and copied.
target_compile_options(simulator PUBLIC
    "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/instrument.h" -fno-sanitize=address,thread)
target_link_libraries(simulator PUBLIC keel_datatype)
set_target_properties(simulator PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(simulator PRIVATE -fPIE)

set_source_files_properties(heap.c PROPERTIES COMPILE_OPTIONS -fno-builtin)

add_executable(keel-sim main.c)
target_link_libraries(keel-sim PRIVATE simulator m)
add_test(NAME simulator COMMAND keel-sim --seeds 2000)
set_tests_properties(simulator PROPERTIES TIMEOUT 300)
