# What all of Keel's own C code is compiled with.
add_library(keel_flags INTERFACE)
target_include_directories(keel_flags INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(keel_flags INTERFACE _GNU_SOURCE KEEL_VERSION="${PROJECT_VERSION}")
target_compile_options(keel_flags INTERFACE
    -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -fno-semantic-interposition -fno-plt)

# keel_layer(NAME [LIBRARY...]) makes keel_NAME, a static library of every C file under the current
# folder, which may call the given libraries.
function(keel_layer name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
    add_library(keel_${name} STATIC ${sources})
    target_link_libraries(keel_${name} PUBLIC keel_flags ${ARGN})
endfunction()
