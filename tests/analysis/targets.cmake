# Lets a test fail the Nth allocation or write.
target_link_options(analysis_recording_test PRIVATE
	-Wl,--wrap=mem_alloc,--wrap=mem_resize,--wrap=write)
target_link_libraries(analysis_recording_test PRIVATE export)

target_link_options(analysis_kernel_test PRIVATE -Wl,--wrap=mem_alloc,--wrap=mem_resize)
target_link_libraries(analysis_kernel_test PRIVATE present)
# NVIDIA's own occupancy calculator is the peer.
if(TARGET cuda_headers)
	target_link_libraries(analysis_occupancy_test PRIVATE cuda_headers)
endif()
