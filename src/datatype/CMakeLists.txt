keel_layer(datatype keel_base)

# A fused multiply-add would make a result depend on the processor that computed it.
set_source_files_properties(kernels.c PROPERTIES
    COMPILE_OPTIONS "-fopenmp-simd;-ffp-contract=off;-fno-trapping-math")
