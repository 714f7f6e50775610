keel_layer(log keel_base)
