from gpufleet.host import serve

serve()
