file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/src/cli/(main\\.c|manual/[^/]*)$")
add_library(keel_cli STATIC ${sources})
target_link_libraries(keel_cli PUBLIC keel_job m)

add_executable(keel-command main.c)
target_link_libraries(keel-command PRIVATE keel_cli)
add_dependencies(keel-command keel-aggregator)
# The tarball puts there the libraries that a host may lack.
set_target_properties(keel-command PROPERTIES OUTPUT_NAME keel BUILD_RPATH "$ORIGIN/../lib/keel")

add_subdirectory(manual)
