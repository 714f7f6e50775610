# Programs for the bindings that are not MPI. Those for the provider are not linked with Keel, but for one.
find_package(Threads REQUIRED)

keel_test_program(native_groups native_groups.c keel)
target_include_directories(native_groups PRIVATE ../programs)

if(TARGET keel-fi)
    file(GLOB sources CONFIGURE_DEPENDS fabric_*.c)
    foreach(source ${sources})
        get_filename_component(name ${source} NAME_WE)
        keel_test_program(${name} ${source} keel_libfabric)
        target_include_directories(${name} PRIVATE ../programs)
    endforeach()
    target_link_libraries(fabric_with_mpi PRIVATE mpi)
endif()
