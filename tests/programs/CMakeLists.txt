# Each NAME.c here becomes build/tests/NAME, with MPICH's binary interface. It also becomes
# build/tests/standard/NAME, with the standard one, unless its name begins with mpich_.
find_package(Threads REQUIRED)

function(keel_test_program target source library)
    add_executable(${target} ${source})
    # libkeel comes before the C library even if the program names nothing in it, as with keelcc.
    target_link_options(${target} PRIVATE LINKER:--no-as-needed)
    target_compile_definitions(${target} PRIVATE $<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)
    target_compile_options(${target} PRIVATE -O1)
    target_link_libraries(${target} PRIVATE ${library} Threads::Threads m)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    keel_test_program(${name} ${source} mpi)
    if(NOT name MATCHES "^mpich_")
        keel_test_program(standard_${name} ${source} mpi_abi)
        set_target_properties(standard_${name} PROPERTIES
            OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/standard)
    endif()
endforeach()
