keel_layer(collective keel_engine)
