// With -O2, gdb lists `count@entry` between the arguments of `fail`.
__attribute__((noipa)) static void raise(long code)
{
	throw code;
}

__attribute__((noipa)) static int fail(int count, const char *name)
{
	count *= 3;
	raise(count);
	return count + *name;
}

int main()
{
	try {
		return fail(4, "first");
	} catch (long) {
		return 0;
	}
}
