file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(keel-command ${sources})
target_link_libraries(keel-command PRIVATE keel_job)
set_target_properties(keel-command PROPERTIES OUTPUT_NAME keel)
