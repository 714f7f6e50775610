cmake_minimum_required(VERSION 3.21)
project(Keel VERSION 0.1.0 LANGUAGES C)

option(KEEL_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
# Assertions stay on in every build: a broken invariant must stop a job, not bend its result.
set(CMAKE_C_FLAGS_RELEASE "-O2 -g")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build folder is laid out as an installation, and finds its libraries relative to itself.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_options(-Wall -Wextra $<$<BOOL:${KEEL_WERROR}>:-Werror>)

include(cmake/checks.cmake)
include(cmake/layers.cmake)
add_subdirectory(src)
add_subdirectory(packaging)
add_subdirectory(examples)

enable_testing()
add_subdirectory(tests)
