# The entry points are C, so prebuilt Fortran programs run even where there is no Fortran compiler.
file(GLOB sources CONFIGURE_DEPENDS *.c)
set(include ${PROJECT_BINARY_DIR}/include)
set(private ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(generated ${include}/mpif.h ${private}/mpi/fortran/bodies.h ${private}/entries.c)
add_custom_command(OUTPUT ${generated} ${private}/keel_mpi_types.f90 ${private}/mpi.f90 ${private}/mpi_f08.f90
    COMMAND ${generate} fortran ${include} ${private}
    DEPENDS ${generator_inputs} ${sources}
    COMMENT "Generating the Fortran binding"
    VERBATIM)

add_library(mpifort SHARED ${sources} ${generated})
target_include_directories(mpifort PRIVATE ${private})
target_link_libraries(mpifort PUBLIC mpi PRIVATE keel_flags)
target_link_options(mpifort PRIVATE LINKER:-z,nodelete)
set_target_properties(mpifort PROPERTIES SOVERSION 12 C_VISIBILITY_PRESET hidden)
# A thousand short functions, which take twice as long to compile if they are given more care.
set_source_files_properties(${private}/entries.c PROPERTIES COMPILE_OPTIONS "-O1;-g1")
keel_symlink(lib/libmpichfort.so.12 libmpifort.so.12)

find_program(KEEL_GFORTRAN gfortran DOC "The compiler of the modules mpi and mpi_f08")
if(NOT KEEL_GFORTRAN)
    message(STATUS "No gfortran: keelfort and the modules mpi and mpi_f08 are left out")
    return()
endif()

# These are plain commands because enabling Fortran in CMake would slow every configuration, for three files.
set(shared_module "")
foreach(module keel_mpi_types mpi mpi_f08)
    add_custom_command(OUTPUT ${module}.o ${include}/${module}.mod
        COMMAND ${KEEL_GFORTRAN} -O1 -fPIC -J ${include} -c ${private}/${module}.f90 -o ${module}.o
        DEPENDS ${private}/${module}.f90 ${shared_module}
        COMMENT "Building Fortran module ${module}"
        VERBATIM)
    target_sources(mpifort PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${module}.o)
    set(shared_module ${include}/keel_mpi_types.mod)
endforeach()
