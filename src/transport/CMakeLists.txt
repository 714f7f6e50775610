option(KEEL_LINK_NETWORKS "Link UCX and libfabric, instead of loading them when a job needs them" OFF)

keel_layer(transport keel_log)

# What a user of the layer's objects must link.
add_library(keel_networks INTERFACE)
target_link_libraries(keel_transport PUBLIC keel_networks)

# keel_network(NAME HEADER LIBRARY...) builds the driver NAME if its header is found.
function(keel_network name header)
    option(KEEL_WITH_${name} "Build the ${name} transport, if its headers are found" ON)
    find_path(KEEL_${name}_INCLUDE ${header})
    if(NOT KEEL_WITH_${name} OR NOT KEEL_${name}_INCLUDE)
        message(STATUS "Building without the ${name} transport, which needs ${header}")
        return()
    endif()
    target_include_directories(keel_transport SYSTEM PRIVATE ${KEEL_${name}_INCLUDE})
    target_compile_definitions(keel_transport PUBLIC KEEL_HAVE_${name})
    if(KEEL_LINK_NETWORKS)
        target_compile_definitions(keel_transport PUBLIC KEEL_LINK_NETWORKS)
        foreach(library ${ARGN})
            find_library(KEEL_LIBRARY_${library} ${library} REQUIRED)
            target_link_libraries(keel_networks INTERFACE ${KEEL_LIBRARY_${library}})
        endforeach()
    endif()
endfunction()

keel_network(UCX ucp/api/ucp.h ucp ucs)
keel_network(OFI rdma/fabric.h fabric)
