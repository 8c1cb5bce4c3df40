/* A library, or a program, whose one hot function is named when it is built. */
#include "spin.h"

#ifndef NAME
#define NAME hot
#endif
#define NAMED_SPINNER(name) SPINNER(name)

NAMED_SPINNER(NAME)

void enter(double ms)
{
	NAME(ms);
	KEEP_FRAME();
}

int main(void)
{
	enter(200);
	return 0;
}
