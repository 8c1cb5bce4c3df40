/* A library that puts one frame on the stack. Its builds differ in nothing but their names. */
void call(void (*function)(void))
{
	function();
	__asm__ volatile("");
}
