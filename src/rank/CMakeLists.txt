# libkeel.so: this layer and all below it. It is loaded into users' processes, so it needs only libc.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(keel SHARED ${sources})

set(lower base log transport image datatype engine collective)
list(TRANSFORM lower PREPEND keel_)
foreach(layer ${lower})
    if(TARGET ${layer})
        target_sources(keel PRIVATE $<TARGET_OBJECTS:${layer}>)
    endif()
endforeach()
target_link_libraries(keel PUBLIC keel_flags PRIVATE keel_networks)

# Bound at load time, because a checkpoint may stop a thread inside the loader; never unloaded, because it
# leaves exit and signal handlers behind.
target_link_options(keel PRIVATE LINKER:-z,now LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
