# Lets a test fail the Nth allocation or write.
target_link_options(analysis_recording_test PRIVATE
	-Wl,--wrap=mem_alloc,--wrap=mem_resize,--wrap=write)
target_link_libraries(analysis_recording_test PRIVATE present)
