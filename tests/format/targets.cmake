target_link_libraries(format_limits_test PRIVATE $<1:debug> emulate)
