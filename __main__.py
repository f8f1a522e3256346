from gpufleet import stack

stack.declare()
