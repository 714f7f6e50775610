# Each NAME.c here becomes build/examples/NAME, as `keelcc -O2 NAME.c -lm` would build it.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(example_${name} ${source})
    set_target_properties(example_${name} PROPERTIES
        OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
    target_link_options(example_${name} PRIVATE LINKER:--no-as-needed)
    target_link_libraries(example_${name} PRIVATE mpi m)
endforeach()

# As `cc sum.c -lfabric` would: it is not linked with Keel.
if(TARGET keel-fi)
    add_executable(example_libfabric_sum libfabric/sum.c)
    set_target_properties(example_libfabric_sum PROPERTIES
        OUTPUT_NAME libfabric_sum RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
    target_link_libraries(example_libfabric_sum PRIVATE keel_libfabric)
endif()
