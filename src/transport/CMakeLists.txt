keel_layer(transport keel_log)
