# The library that the tests of symbols read: as built, with compressed DWARF, and stripped.
# All have one build id, so that the first can serve as the last one's debug file.
foreach(variant IN ITEMS plain compressed stripped)
	add_library(specimen_${variant} MODULE programs/symbols/library.c)
	target_compile_options(specimen_${variant} PRIVATE -O2 -g)
	target_link_options(specimen_${variant} PRIVATE LINKER:--build-id=0xab0123456789cdef)
	add_dependencies(symbols_symbols_test specimen_${variant})
endforeach()
target_link_options(specimen_compressed PRIVATE -gz)
target_link_options(specimen_stripped PRIVATE -s)
add_dependencies(record_symbolizer_test specimen_plain)
