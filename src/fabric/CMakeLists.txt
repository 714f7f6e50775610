# libkeel-fi.so: Keel as a provider for libfabric, which finds it by the end of its name.
find_path(KEEL_FABRIC_INCLUDE rdma/providers/fi_prov.h)
find_library(KEEL_FABRIC_LIBRARY fabric)
if(NOT KEEL_FABRIC_INCLUDE OR NOT KEEL_FABRIC_LIBRARY)
    message(STATUS "Building without libkeel-fi.so, which needs libfabric and its headers")
    return()
endif()

add_library(keel_libfabric INTERFACE)
target_include_directories(keel_libfabric SYSTEM INTERFACE ${KEEL_FABRIC_INCLUDE})
target_link_libraries(keel_libfabric INTERFACE ${KEEL_FABRIC_LIBRARY})

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(keel-fi MODULE ${sources})
target_link_libraries(keel-fi PRIVATE keel keel_libfabric)
target_compile_definitions(keel-fi PRIVATE
    KEEL_VERSION_MAJOR=${PROJECT_VERSION_MAJOR} KEEL_VERSION_MINOR=${PROJECT_VERSION_MINOR})
set_target_properties(keel-fi PROPERTIES C_VISIBILITY_PRESET hidden)
# As libkeel.so. libfabric unloads its providers at exit, before the rank has parked.
target_link_options(keel-fi PRIVATE LINKER:-z,now LINKER:-z,nodelete LINKER:-z,defs)
