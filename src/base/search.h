/* Binary search. */
#pragma once

#include <stddef.h>

/*
 * The first position below `count` for which `is_before` is false, or `count`. `is_before` is an
 * expression of `position`, which this declares; it holds for some first positions and no others.
 */
#define SEARCH(count, position, is_before)                                                         \
	({                                                                                         \
		size_t low_ = 0;                                                                   \
		for (size_t high_ = (count); low_ < high_;) {                                      \
			size_t position = low_ + (high_ - low_) / 2;                               \
			if (is_before)                                                             \
				low_ = position + 1;                                               \
			else                                                                       \
				high_ = position;                                                  \
		}                                                                                  \
		low_;                                                                              \
	})
