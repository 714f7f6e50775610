keel_layer(engine keel_transport keel_datatype)

# The compiler would otherwise join narrow loads into wide ones, which wait for the stores before them.
target_compile_options(keel_engine PRIVATE -fno-tree-slp-vectorize)
