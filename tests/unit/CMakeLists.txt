# LAYER_TOPIC.c becomes the test unit-LAYER_TOPIC, linked with that layer and those it uses.
find_library(CMOCKA cmocka)
if(NOT CMOCKA)
    message(STATUS "cmocka is missing, so the unit tests are not built; `make test` installs it")
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    string(REGEX MATCH "^[a-z]+" layer ${name})
    add_executable(unit-${name} ${source})
    target_link_libraries(unit-${name} PRIVATE keel_${layer} ${CMOCKA} m)
    add_test(NAME ${name} COMMAND unit-${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endforeach()

target_link_options(unit-engine_storm PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free)
