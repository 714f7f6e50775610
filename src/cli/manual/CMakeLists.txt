# keel-manual is not installed. It writes the man pages and the completion into share/, and for `make reference`
# the reference page.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(keel-manual ${sources})
target_link_libraries(keel-manual PRIVATE keel_cli)
set_target_properties(keel-manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)

set(man ${PROJECT_BINARY_DIR}/share/man/man1)
set(completion ${PROJECT_BINARY_DIR}/share/bash-completion/completions/keel)
get_filename_component(completions ${completion} DIRECTORY)
file(MAKE_DIRECTORY ${man} ${completions})
add_custom_command(OUTPUT ${man}/keel.1 ${completion}
    COMMAND keel-manual man ${man}
    COMMAND keel-manual completion ${completion}
    DEPENDS keel-manual
    COMMENT "Writing the man pages and the completion"
    VERBATIM)
add_custom_target(manual ALL DEPENDS ${man}/keel.1 ${completion})
