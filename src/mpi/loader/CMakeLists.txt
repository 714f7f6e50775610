add_library(keel-audit MODULE audit.c bare.c)
target_link_libraries(keel-audit PRIVATE keel_flags)
# Nothing may turn into a call of the C library, or of a sanitizer's.
target_compile_options(keel-audit PRIVATE -ffreestanding -fno-stack-protector -fno-sanitize=all)
target_link_options(keel-audit PRIVATE -nostdlib -fno-sanitize=all LINKER:-z,defs)
set_target_properties(keel-audit PROPERTIES
    C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/keel)
# No rank starts without it.
add_dependencies(mpi keel-audit)
add_dependencies(mpi_abi keel-audit)

add_library(mpicxx SHARED cxx.c)
target_link_libraries(mpicxx PRIVATE keel_flags mpi)
target_link_options(mpicxx PRIVATE LINKER:--no-as-needed)
set_target_properties(mpicxx PROPERTIES SOVERSION 12)

# Debian's names, for programs that find Keel by LD_LIBRARY_PATH.
keel_symlink(lib/libmpich.so.12 libmpi.so.12)
keel_symlink(lib/libmpichcxx.so.12 libmpicxx.so.12)
