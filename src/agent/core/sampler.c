#include "agent/core/sampler.h"

#include <sys/prctl.h>

#include "agent/core/pulse.h"
#include "agent/core/restart.h"
#include "agent/core/system.h"
#include "agent/core/thread.h"
#include "agent/core/walker.h"
#include "base/clock.h"
#include "format/schema.h"
#include "unwind/context.h"

enum { CACHE_BITS = 10, PAUSE_PER_COST = 10 };

#define TIMER_PERIOD_NS (NS_PER_MS / 2) /* less than any tick */
#define MAX_OWED_NS (24 * NS_PER_MS)

/* The calling thread's clocks that advance by whole ticks, in the kernel's encoding. */
enum { CLOCK_ALL_TICKS = -4, CLOCK_USER_TICKS = -3 };

/* `struct sigaction` as the kernel has it. */
struct kernel_action {
	void (*handler)(int, siginfo_t *, void *);
	uint64_t flags;
	void (*restorer)(void);
	uint64_t mask;
};

static void (*_Atomic glibc_handler)(int, siginfo_t *, void *);

static void send_name(struct thread *thread)
{
	char name[sizeof(thread->sampler.name)] = { 0 };
	syscall(SYS_prctl, PR_GET_NAME, name, 0, 0, 0);
	if (memcmp(name, thread->sampler.name, sizeof(name)) == 0)
		return;
	char *text =
		ring_reserve(&thread->samples.writer, MESSAGE_THREAD_NAME, sizeof(name), false);
	if (!text)
		return;
	memcpy(text, name, sizeof(name));
	memcpy(thread->sampler.name, name, sizeof(name));
	ring_commit(&thread->samples.writer);
}

/*
 * The timer fires at a scheduler tick, and the kernel counts that tick as user or system time.
 * Returns the system's part of the ticks since the last signal, in 1/1024.
 */
static int64_t read_kernel_share(struct sampler *sampler)
{
	int64_t user_ns = system_clock_ns(CLOCK_USER_TICKS) - sampler->user_ticks_ns;
	int64_t all_ns = system_clock_ns(CLOCK_ALL_TICKS) - sampler->all_ticks_ns;
	sampler->user_ticks_ns += user_ns;
	sampler->all_ticks_ns += all_ns;
	return user_ns >= 0 && all_ns > user_ns ? (all_ns - user_ns) * 1024 / all_ns : 0;
}

/* Makes the interrupted stack the ring's frames. */
static bool send_stack(struct channel *channel, const ucontext_t *context, uint64_t *end_out)
{
	if (!channel->walker)
		channel->walker = walker_new(CACHE_BITS);
	if (!channel->walker)
		return false;
	struct unwind_registers registers;
	unwind_registers_of_context(context, &registers);
	*end_out = walker_walk(channel->walker, &registers, 0);
	return walker_send(channel->walker, &channel->writer);
}

static bool send_sample(struct channel *channel, struct message_sample sample)
{
	struct message_sample *message =
		ring_reserve(&channel->writer, MESSAGE_SAMPLE, sizeof(sample), false);
	if (!message)
		return false;
	*message = sample;
	ring_commit(&channel->writer);
	return true;
}

/* With `takes_gaps`, the stack also stands for those, each at its own time. */
static void take_sample(struct thread *thread, const ucontext_t *context, int64_t cpu_ns,
			struct message_sample sample, bool takes_gaps)
{
	struct sampler *sampler = &thread->sampler;
	sample.time_ns = session_now_ns();
	bool is_sent = send_stack(&thread->samples, context, &sample.end);
	for (size_t i = 0; takes_gaps && is_sent && i < sampler->gap_count; i++)
		is_sent = send_sample(&thread->samples,
				      (struct message_sample){ sampler->gaps[i].end_ns, 0,
							       sampler->gaps[i].kernel_ns,
							       sample.end });
	if (takes_gaps)
		sampler->gap_count = sampler->owed_ns = 0;
	if (is_sent && (sample.user_ns || sample.kernel_ns))
		is_sent = send_sample(&thread->samples, sample);
	if (!is_sent)
		ring_count_loss(session.area, RING_LOST_SAMPLES);

	/* However deep the stack, the program gets most of the time. */
	int64_t cost_ns = system_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	int64_t rest_ns = sampler->pulse ? 0 : session_own_period_ns() - TIMER_PERIOD_NS;
	sampler->due_ns = cpu_ns + MAX(rest_ns, cost_ns * PAUSE_PER_COST);
}

/* A pulse that falls in the kernel sends no signal, so each overdue one stands for time there. */
static void count_missed_pulses(struct sampler *sampler, int64_t cpu_ns, bool is_at_pulse)
{
	int64_t period_ns = session.area->control.pulse_period_ns;
	int64_t gap_ns = cpu_ns - sampler->sampled_ns - sampler->skipped_ns;
	if (is_at_pulse) /* which counts for one period, and may be a little early or late */
		gap_ns -= period_ns / 2;
	if (gap_ns < period_ns)
		return;
	int64_t missed_ns = gap_ns - gap_ns % period_ns;
	sampler->owed_ns += missed_ns;
	sampler->sampled_ns += missed_ns;
	if (sampler->gap_count < COUNT_OF(sampler->gaps))
		sampler->gaps[sampler->gap_count++].kernel_ns = 0;
	struct sampler_gap *gap = &sampler->gaps[sampler->gap_count - 1];
	gap->kernel_ns += missed_ns;
	gap->end_ns = session_now_ns() - (cpu_ns - sampler->sampled_ns);
}

static void on_pulse(void *context)
{
	struct thread *thread = thread_current;
	struct sampler *sampler = &thread->sampler;
	if (!sampler->pulse)
		return;
	int64_t cpu_ns = system_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	count_missed_pulses(sampler, cpu_ns, true);
	if (cpu_ns < sampler->due_ns) {
		sampler->skipped_ns = cpu_ns - sampler->sampled_ns;
		return;
	}
	struct message_sample sample = { .user_ns = cpu_ns - sampler->sampled_ns };
	sampler->sampled_ns = cpu_ns;
	sampler->skipped_ns = 0;
	/* Calls that so many ticks have missed are short, and so are made close to here. */
	take_sample(thread, context, cpu_ns, sample,
		    sampler->owed_ns > MAX_OWED_NS + session.area->control.pulse_period_ns);
}

static void on_tick(void *context)
{
	struct thread *thread = thread_current;
	struct sampler *sampler = &thread->sampler;
	restart_interrupted_call(context);
	if (!session_is_open()) {
		sampler_pause(thread);
		return;
	}
	int64_t kernel_share = read_kernel_share(sampler);
	if (session_samples())
		send_name(thread);
	if (sampler->pulse && !kernel_share)
		return;
	int64_t cpu_ns = system_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	if (cpu_ns < sampler->due_ns)
		return;

	struct message_sample sample = { 0 };
	if (sampler->pulse) {
		count_missed_pulses(sampler, cpu_ns, false);
	} else {
		sample.kernel_ns = (cpu_ns - sampler->sampled_ns) * kernel_share / 1024;
		sample.user_ns = cpu_ns - sampler->sampled_ns - sample.kernel_ns;
		sampler->sampled_ns = cpu_ns;
	}
	if (!sampler->pulse || sampler->gap_count)
		take_sample(thread, context, cpu_ns, sample, true);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
	if (info->si_code != SI_TIMER && info->si_code != POLL_IN) {
		void (*handler)(int, siginfo_t *, void *) = atomic_load(&glibc_handler);
		if (handler)
			handler(number, info, context);
		return;
	}
	KEEP_ERRNO;
	struct thread *thread = thread_current;
	if (thread && atomic_load(&thread->sampler.is_running))
		signal_stack_run(&thread->sampler.stack,
				 info->si_code == SI_TIMER ? on_tick : on_pulse, context);
}

#ifdef __x86_64__
/* Unwinders know a signal's frame by these very bytes, when no rules cover the byte before. */
void sampler_return(void);
__asm__(".pushsection .text; nop; .type sampler_return, @function;"
	"sampler_return: movq $15, %rax; syscall; .size sampler_return, . - sampler_return;"
	".popsection");
#endif

bool sampler_install(void)
{
	struct kernel_action action = { 0 };
	syscall(SYS_rt_sigaction, SAMPLER_SIGNAL, NULL, &action, sizeof(action.mask));
	if (action.handler == on_signal)
		return false;
	if (action.flags & SA_SIGINFO && (uintptr_t)action.handler > (uintptr_t)SIG_IGN)
		atomic_store(&glibc_handler, action.handler);
	action = (struct kernel_action){ .handler = on_signal,
					 .flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK,
					 .mask = UINT64_MAX };
#ifdef __x86_64__
	enum { HAS_RESTORER = 0x04000000 };
	action.flags |= HAS_RESTORER;
	action.restorer = sampler_return;
#endif
	syscall(SYS_rt_sigaction, SAMPLER_SIGNAL, &action, NULL, sizeof(action.mask));
	return true;
}

static bool has_timer(const struct sampler *sampler)
{
	return sampler->timer_pid && sampler->timer_pid == system_pid();
}

static void set_timer(const struct sampler *sampler, int64_t period_ns)
{
	const struct itimerspec setting = { { 0, period_ns }, { 0, period_ns } };
	syscall(SYS_timer_settime, sampler->timer, 0, &setting, NULL);
}

void sampler_pause(struct thread *thread)
{
	atomic_store(&thread->sampler.is_running, false);
	void *pulse = TAKE(thread->sampler.pulse);
	if (!has_timer(&thread->sampler))
		return;
	set_timer(&thread->sampler, 0);
	pulse_stop(pulse);
}

static void start_pulse(struct sampler *sampler)
{
	static atomic_bool has_failed;
	int64_t period_ns = session.area->control.pulse_period_ns;
	if (!period_ns || sampler->pulse)
		return;
	sampler->pulse = pulse_start(SAMPLER_SIGNAL, period_ns);
	if (!sampler->pulse && !atomic_exchange(&has_failed, true))
		session_send_note(NOTE_METHOD, "Some threads were sampled only at scheduler ticks",
				  "the agent could not get a perf event for them",
				  "raise `ulimit -l` and `ulimit -n`");
}

/* At any rate the timer fires at every tick, so that a sample's own tick can be told apart. */
void sampler_resume(struct thread *thread)
{
	if (!has_timer(&thread->sampler))
		return;
	start_pulse(&thread->sampler);
	atomic_store(&thread->sampler.is_running, true);
	set_timer(&thread->sampler, TIMER_PERIOD_NS);
}

static bool make_timer(struct sampler *sampler)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SAMPLER_SIGNAL };
	event._sigev_un._tid = system_tid();
	if (syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &sampler->timer) != 0)
		return false;
	sampler->timer_pid = system_pid();
	return true;
}

static void explain_failure(void)
{
	static atomic_bool has_failed;
	if (!atomic_exchange(&has_failed, true))
		session_send_note(NOTE_NOT_MEASURED,
				  session_samples() ? "CPU stacks of some threads"
						    : "Python frames of some threads",
				  "the agent could not get a timer or memory for them",
				  "raise `ulimit -i` and `ulimit -v`");
}

void sampler_begin(struct thread *thread)
{
	struct sampler *sampler = &thread->sampler;
	sampler_install();
	if (!signal_stack_init(&sampler->stack) || !(has_timer(sampler) || make_timer(sampler))) {
		explain_failure();
		return;
	}
	if (!session_samples() && !pulse_announce_takeover()) {
		syscall(SYS_timer_delete, sampler->timer);
		sampler->timer_pid = 0;
		explain_failure();
		return;
	}
	const uint64_t mask = UINT64_C(1) << (SAMPLER_SIGNAL - 1);
	syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &mask, NULL, sizeof(mask));
	read_kernel_share(sampler);
	sampler->sampled_ns = system_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	sampler->due_ns = sampler->sampled_ns + session_own_period_ns() - TIMER_PERIOD_NS;
	sampler->gap_count = sampler->owed_ns = sampler->skipped_ns = 0;
	sampler->name[0] = 0;
	sampler_resume(thread);
}

void sampler_end(struct thread *thread)
{
	struct sampler *sampler = &thread->sampler;
	atomic_store(&sampler->is_running, false);
	if (has_timer(sampler)) {
		syscall(SYS_timer_delete, sampler->timer);
		pulse_stop(TAKE(sampler->pulse));
		if (session_samples())
			send_name(thread);
		int64_t left_ns = system_clock_ns(CLOCK_THREAD_CPUTIME_ID) - sampler->sampled_ns;
		struct message_unsampled *tail = ring_reserve(
			&thread->samples.writer, MESSAGE_UNSAMPLED, sizeof(*tail), false);
		if (tail)
			*tail = (struct message_unsampled){ session_now_ns(),
							    MAX(left_ns + sampler->owed_ns, 0) };
		ring_commit(&thread->samples.writer);
	}
	signal_stack_deinit(&sampler->stack);
}
