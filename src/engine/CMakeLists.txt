keel_layer(engine keel_log keel_datatype)
