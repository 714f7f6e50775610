# find_package(Keel) gives these targets, and makes a later find_package(MPI) find Keel too.
#
#     Keel::keel      keel.h, the native interface
#     Keel::mpi       mpi.h for C and C++, with the binary interface of MPICH
#     Keel::standard  the same, with the standard binary interface
#     Keel::fortran   mpif.h, and the modules if Keel was built with gfortran
#     Keel::command   the keel command
include("${CMAKE_CURRENT_LIST_DIR}/KeelAsMPI.cmake")
if(TARGET Keel::keel)
    return()
endif()

# libkeel stands in front of the C library, so it is linked although an MPI program names nothing in it.
add_library(Keel::keel INTERFACE IMPORTED)
set_target_properties(Keel::keel PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${Keel_PREFIX}/include"
    INTERFACE_LINK_LIBRARIES "-Wl,--push-state,--no-as-needed;${Keel_PREFIX}/lib/libkeel.so;-Wl,--pop-state")

function(_keel_import name file include below)
    add_library(Keel::${name} SHARED IMPORTED)
    set_target_properties(Keel::${name} PROPERTIES
        IMPORTED_LOCATION "${Keel_PREFIX}/lib/${file}"
        IMPORTED_SONAME ${file}
        INTERFACE_INCLUDE_DIRECTORIES "${Keel_PREFIX}/${include}"
        INTERFACE_LINK_LIBRARIES ${below})
endfunction()

_keel_import(mpi libmpi.so.12 include Keel::keel)
_keel_import(standard libmpi_abi.so.1 include/keel/standard Keel::keel)
_keel_import(fortran libmpifort.so.12 include Keel::mpi)
set_target_properties(Keel::fortran PROPERTIES
    INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-fallow-argument-mismatch>")

add_executable(Keel::command IMPORTED)
set_target_properties(Keel::command PROPERTIES IMPORTED_LOCATION "${Keel_PREFIX}/bin/keel")
