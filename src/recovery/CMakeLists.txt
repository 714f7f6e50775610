keel_layer(recovery keel_log)
