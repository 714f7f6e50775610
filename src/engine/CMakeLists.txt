keel_layer(engine keel_transport keel_datatype)
