"""The gradients of convolution and pooling."""
