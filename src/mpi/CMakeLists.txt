find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/src/mpi/(fortran|loader|probe|wrappers)/[^/]*$")
file(GLOB generator_inputs CONFIGURE_DEPENDS generator/*.py interface/*)
set(generate ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/generator/generate.py)

# keel_binding(ABI LIBRARY SOVERSION INCLUDE) compiles the binding for one binary interface into the target
# LIBRARY, and puts its mpi.h in the folder INCLUDE.
function(keel_binding abi library soversion include)
    set(private ${CMAKE_CURRENT_BINARY_DIR}/${abi})
    set(generated ${include}/mpi.h ${private}/mpi/bodies.h ${private}/entries.c)
    add_custom_command(OUTPUT ${generated}
        COMMAND ${generate} ${abi} ${include} ${private}
        DEPENDS ${generator_inputs} ${sources}
        COMMENT "Generating the entry points of lib${library}"
        VERBATIM)

    add_library(${library} SHARED ${sources} ${generated})
    string(TOUPPER ${abi} upper)
    target_compile_definitions(${library} PRIVATE KEEL_ABI_${upper})
    target_include_directories(${library} PUBLIC ${include} PRIVATE ${private})
    set_target_properties(${library} PROPERTIES SOVERSION ${soversion} C_VISIBILITY_PRESET hidden)
    # An image holds the addresses of the library, so it is never unloaded.
    target_link_options(${library} PRIVATE LINKER:-z,nodelete,-z,defs)
    target_link_libraries(${library} PUBLIC keel PRIVATE keel_flags)
endfunction()

keel_binding(mpich mpi 12 ${PROJECT_BINARY_DIR}/include)
keel_binding(standard mpi_abi 1 ${PROJECT_BINARY_DIR}/include/keel/standard)

# keel_symlink(PATH TARGET) makes a symbolic link at PATH in the build folder.
function(keel_symlink path target)
    get_filename_component(folder ${PROJECT_BINARY_DIR}/${path} DIRECTORY)
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK ${target} ${PROJECT_BINARY_DIR}/${path} SYMBOLIC)
endfunction()

add_subdirectory(fortran)
add_subdirectory(loader)
add_subdirectory(probe)
add_subdirectory(wrappers)
