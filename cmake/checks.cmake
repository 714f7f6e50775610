# Builds that check more than the ordinary one. `make fuzz` and `make sanitize` each keep theirs in a folder of
# its own.
set(KEEL_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize= takes them")
option(KEEL_FUZZ "Build tests/fuzz as libFuzzer's targets; needs clang" OFF)

if(KEEL_SANITIZE)
    set(CMAKE_C_FLAGS_RELEASE "-O1 -g1")
    add_compile_options($<$<COMPILE_LANGUAGE:C>:-fsanitize=${KEEL_SANITIZE}>
        $<$<COMPILE_LANGUAGE:C>:-fno-sanitize-recover=all> -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${KEEL_SANITIZE})
endif()
if(KEEL_FUZZ)
    # Structures travel as they are, so a fuzzer puts any byte into a bool. Clang also objects to NULL + 0.
    add_compile_options($<$<COMPILE_LANGUAGE:C>:-fsanitize=fuzzer-no-link>
        $<$<COMPILE_LANGUAGE:C>:-fno-sanitize=bool,pointer-overflow> -Wno-pass-failed)
endif()

# keel_wrap_functions(TARGET SOURCE) has each function __wrap_X stand in for X, whether it is in that source or
# in a header beside it that the source includes.
function(keel_wrap_functions target source)
    get_filename_component(folder ${source} DIRECTORY)
    file(STRINGS ${source} headers REGEX "^#include \"[a-z_]+\\.h\"")
    list(TRANSFORM headers REPLACE ".*\"(.*)\".*" "${folder}/\\1")
    foreach(file ${source} ${headers})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
        file(READ ${file} text)
        string(REGEX MATCHALL "__wrap_[a-z_0-9]+" names "${text}")
        list(TRANSFORM names REPLACE "^__wrap_" "LINKER:--wrap=")
        target_link_options(${target} PRIVATE ${names})
    endforeach()
endfunction()
