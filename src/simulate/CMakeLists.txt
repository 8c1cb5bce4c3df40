warpline_module(simulate record convert)
