"""Reading what disentanglement_lib has trained, without TensorFlow."""
