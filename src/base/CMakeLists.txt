keel_layer(base)
