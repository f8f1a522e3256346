from gpufleet import stack

stack.main()
