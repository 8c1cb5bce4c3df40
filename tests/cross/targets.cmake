add_library(through_qemu MODULE cross/through_qemu.c)
target_link_libraries(through_qemu PRIVATE ${CMAKE_DL_LIBS})
if(NOT CMAKE_CROSSCOMPILING)
	return()
endif()
# `./dev cross` builds without optimisation, for speed. These are about optimised frames.
foreach(target IN ITEMS unwind unwind_walk_test unwind_rules_test)
	target_compile_options(${target} PRIVATE -O2)
endforeach()
