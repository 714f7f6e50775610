find_package(PkgConfig REQUIRED)
pkg_check_modules(JOB_LIBRARIES REQUIRED IMPORTED_TARGET hwloc jansson libsodium)
find_package(Threads REQUIRED)
find_library(LIBEV ev REQUIRED)

keel_layer(job keel_recovery keel_transport keel_image PkgConfig::JOB_LIBRARIES ${LIBEV} Threads::Threads)
