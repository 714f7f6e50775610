add_executable(keel-probe probe.c)
target_link_libraries(keel-probe PRIVATE keel_flags mpi)
target_link_options(keel-probe PRIVATE LINKER:--no-as-needed)
set_target_properties(keel-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/keel)
