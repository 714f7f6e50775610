# The customary names are in a folder of their own, laid out as another MPI is, so that Keel hides none.
set(customary lib/keel/mpi)

# keel_wrapper(NAME LANGUAGE VARIABLE COMPILER FLAGS CUSTOMARY_NAME...)
function(keel_wrapper NAME LANGUAGE VARIABLE COMPILER FLAGS)
    configure_file(wrapper.sh.in ${PROJECT_BINARY_DIR}/bin/${NAME} @ONLY FILE_PERMISSIONS
        OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
    foreach(other ${ARGN})
        keel_symlink(${customary}/bin/${other} ../../../../bin/${NAME})
    endforeach()
endfunction()

function(keel_pkg_config NAME DESCRIPTION INCLUDE FLAGS LIBRARIES)
    configure_file(keel.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/${NAME}.pc @ONLY)
endfunction()

keel_wrapper(keelcc C CC ${CMAKE_C_COMPILER} "" mpicc)
keel_wrapper(keelcxx C++ CXX c++ "" mpicxx mpic++)
keel_symlink(${customary}/bin/mpiexec ../../../../bin/keel)
keel_symlink(${customary}/bin/mpirun ../../../../bin/keel)
keel_pkg_config(keel "C and C++, with the binary interface of MPICH" include "" -lmpi)
keel_pkg_config(keel-standard "C and C++, with the standard binary interface" include/keel/standard "" -lmpi_abi)

if(KEEL_GFORTRAN)
    keel_wrapper(keelfort Fortran FC ${KEEL_GFORTRAN} -fallow-argument-mismatch mpifort mpif90 mpif77)
    keel_pkg_config(keel-fortran Fortran include -fallow-argument-mismatch "-lmpifort -lmpi")
endif()
