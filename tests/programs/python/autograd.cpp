// The shape of PyTorch's backward pass: the caller waits while another thread does the work.
#include <ctime>
#include <thread>

namespace torch::autograd
{
struct Engine {
	__attribute__((noipa)) static void thread_init()
	{
		for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 10;)
			for (int i = 0; i < 100000; i++)
				__asm__ volatile("");
	}

	__attribute__((noipa)) static void execute()
	{
		std::thread(thread_init).join();
		__asm__ volatile("");
	}
};
} // namespace torch::autograd

extern "C" void backward()
{
	torch::autograd::Engine::execute();
}
