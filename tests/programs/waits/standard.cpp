// Waits and writes through the C++ library.
#include <chrono>
#include <fstream>
#include <future>
#include <mutex>
#include <thread>

#include "timed.h"

static std::mutex mutex;

KEPT void hold(std::promise<void> &held, std::promise<int> &answer)
{
	{
		std::lock_guard<std::mutex> guard(mutex);
		held.set_value();
		std::this_thread::sleep_for(std::chrono::milliseconds(150));
	}
	std::this_thread::sleep_for(std::chrono::milliseconds(150));
	answer.set_value(1);
}

KEPT void on_mutex()
{
	TIMED(std::lock_guard<std::mutex> guard(mutex));
}

KEPT void on_future(std::future<int> answer)
{
	TIMED(answer.get());
}

int main()
{
	std::promise<void> held;
	std::promise<int> answer;
	std::thread holder(hold, std::ref(held), std::ref(answer));
	held.get_future().wait();
	on_mutex();
	on_future(answer.get_future());
	holder.join();
	std::ofstream("stream.out") << std::string(100000, 'x');
}
