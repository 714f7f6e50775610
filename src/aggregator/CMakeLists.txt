# The program that an aggregator runs. It is a rank, so it takes no more of the layer `job` than its units.
add_executable(keel-aggregator main.c ../job/units.c)
target_link_libraries(keel-aggregator PRIVATE keel)
set_target_properties(keel-aggregator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/keel)
