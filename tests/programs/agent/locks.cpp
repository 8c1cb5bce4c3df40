// Threads that spend their time under the locks of the loader, the unwinder and the allocator.
#include "burn.h"

#include <dlfcn.h>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

static void load(const char *library)
{
	for (double end = thread_ms() + 300; thread_ms() < end;) {
		void *handle = dlopen(library, RTLD_NOW);
		CHECK(handle);
		dlclose(handle);
	}
}

static void throw_often()
{
	for (double end = thread_ms() + 300; thread_ms() < end;) {
		try {
			throw std::runtime_error(std::string(100, 'x'));
		} catch (const std::exception &error) {
			std::vector<std::string> copies(50, error.what());
			KEEP(copies.data());
		}
	}
}

int main(int count, char **arguments)
{
	CHECK(count == 2);
	std::thread threads[] = { std::thread(load, arguments[1]),
				  std::thread(load, "libresolv.so.2"), std::thread(throw_often),
				  std::thread(throw_often) };
	for (std::thread &thread : threads)
		thread.join();
	puts("done");
}
