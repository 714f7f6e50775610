# The functions of keel.h are part of libkeel.so.
file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(keel PRIVATE ${sources})
target_link_options(keel PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/keel.map)
set_property(TARGET keel APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/keel.map)

# Beside each mpi.h, since a compiler is given one folder or the other.
foreach(folder include include/keel/standard)
    configure_file(${PROJECT_SOURCE_DIR}/src/keel.h ${PROJECT_BINARY_DIR}/${folder}/keel.h COPYONLY)
endforeach()
