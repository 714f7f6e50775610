# Lowest first: a layer uses only those before it.
foreach(layer base log transport image recovery datatype engine collective rank api fabric mpi job aggregator cli)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${layer}/CMakeLists.txt)
        add_subdirectory(${layer})
    endif()
endforeach()
