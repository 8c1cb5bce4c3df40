warpline_module(analysis model m)
