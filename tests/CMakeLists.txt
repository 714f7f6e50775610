set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_subdirectory(unit)
add_subdirectory(sim)
add_subdirectory(fuzz)
add_subdirectory(hardship)
add_subdirectory(programs)
add_subdirectory(groups)
