# What the whole-job tests put around Keel to make its life hard. None of it is sanitized, or installed.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra" LINK_OPTIONS "")

foreach(name failing old_kernel)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE keel_flags)
endforeach()

add_library(allocations MODULE allocations.c)
target_link_libraries(allocations PRIVATE keel_flags)
set_target_properties(allocations PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
