keel_layer(collective keel_engine keel_transport)

if(KEEL_WITH_OFI AND KEEL_OFI_INCLUDE)
    target_include_directories(keel_collective SYSTEM PRIVATE ${KEEL_OFI_INCLUDE})
endif()
