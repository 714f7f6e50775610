# What an installation has besides the code, and the target `product`: all of an installation, and no test.
include(CMakePackageConfigHelpers)

set(package ${PROJECT_BINARY_DIR}/lib/cmake/Keel)
configure_file(KeelConfig.cmake ${package}/KeelConfig.cmake COPYONLY)
configure_file(KeelAsMPI.cmake ${package}/KeelAsMPI.cmake COPYONLY)
write_basic_package_version_file(${package}/KeelConfigVersion.cmake COMPATIBILITY SameMajorVersion)

configure_file(keelcc.1.in ${PROJECT_BINARY_DIR}/share/man/man1/keelcc.1 @ONLY)
keel_symlink(share/man/man1/keelcxx.1 keelcc.1)
keel_symlink(share/man/man1/keelfort.1 keelcc.1)

function(keel_add_to_product folder)
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
    foreach(target ${targets})
        get_target_property(optional ${target} EXCLUDE_FROM_ALL)
        if(NOT optional)
            add_dependencies(product ${target})
        endif()
    endforeach()
    foreach(child ${children})
        keel_add_to_product(${child})
    endforeach()
endfunction()

add_custom_target(product)
keel_add_to_product(${PROJECT_SOURCE_DIR}/src)
