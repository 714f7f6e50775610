# Makes find_package(MPI) find this Keel, whatever other MPI is installed. For a project that knows nothing of
# Keel: cmake -C PREFIX/lib/cmake/Keel/KeelAsMPI.cmake ...
get_filename_component(Keel_PREFIX "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(Keel_PREFIX "${Keel_PREFIX}/../../.." ABSOLUTE)

set(MPI_HOME "${Keel_PREFIX}/lib/keel/mpi" CACHE PATH "Where FindMPI looks first")
set(MPIEXEC_EXECUTABLE "${Keel_PREFIX}/lib/keel/mpi/bin/mpiexec" CACHE FILEPATH "Runs MPI programs")
