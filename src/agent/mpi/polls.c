#include "agent/mpi/polls.h"

#include "base/clock.h"

#define RUN_NS (10 * NS_PER_MS)

enum {
	SPINNING_NS = 200, /* a loop that does less between two polls does nothing else */
	RAPID_NS = 1000,
	RAPID_POLLS = 32,
	FEWEST_PROBES = 32,
	MOST_PROBES = 256,
	INTERRUPTED_NS = 5000,
	UNTIMED_POLLS = 126, /* 127 is a prime, so the sites of a loop take turns at being timed */
};

int64_t polls_end_ns(const struct polls *polls, int64_t limit_ns)
{
	return MIN(polls->last_ns + polls->untimed * polls->period_ns, limit_ns);
}

/* What timing a poll adds to it. */
static int64_t clock_cost_ns(void)
{
	enum { TRIES = 8, READS = 16 };
	static _Atomic int64_t known_ns;
	int64_t least_ns = INT64_MAX;
	for (int try = 0; !known_ns && try < TRIES; try++) {
		int64_t start_ns = agent->now_ns(), end_ns = start_ns;
		for (int i = 0; i < READS; i++)
			end_ns = agent->now_ns();
		least_ns = MIN(least_ns, (end_ns - start_ns) / READS);
	}
	if (!known_ns)
		known_ns = MAX(least_ns, 1);
	return known_ns;
}

static void probe(struct polls *polls, int64_t inside_ns)
{
	if (inside_ns > INTERRUPTED_NS)
		return;
	polls->probed_inside_ns += MAX(inside_ns - clock_cost_ns(), 0);
	polls->probed_period_ns += polls->period_ns;
	if (++polls->probes < MOST_PROBES)
		return;
	polls->probes /= 2;
	polls->probed_inside_ns /= 2;
	polls->probed_period_ns /= 2;
}

/* The program's own part of the run; 0 if it is mere upkeep, or too little for the clock to tell.
 */
static int64_t worked_ns(const struct polls *polls)
{
	int64_t outside_ns = polls->probed_period_ns - polls->probed_inside_ns;
	if (polls->probes < FEWEST_PROBES || 3 * outside_ns <= polls->probed_period_ns ||
	    outside_ns <= polls->probes * clock_cost_ns())
		return 0;
	int64_t spun_ns = polls->spun_ns;
	if (polls->share_ns == polls->period_ns)
		spun_ns += polls->untimed * polls->period_ns;
	return spun_ns * outside_ns / polls->probed_period_ns;
}

/* The sites are laid end to end, so that each has its true time and none overlaps another. */
static void send_run(struct polls *polls, int64_t end_ns)
{
	int64_t total_ns = 0, room_ns = MAX(end_ns - polls->first_ns, 0);
	for (unsigned i = 0; i < polls->site_count; i++)
		total_ns += polls->sites[i].inside_ns;
	room_ns = MIN(room_ns, MAX(total_ns - worked_ns(polls), 0));
	double scale = total_ns > room_ns ? (double)room_ns / (double)total_ns : 1;
	int64_t start_ns = end_ns - MIN(total_ns, room_ns);
	for (struct poll_site *site = polls->sites; site < polls->sites + polls->site_count;
	     site++) {
		struct message_mpi_call *message =
			site->count ? agent->reserve_waiting(MESSAGE_MPI_CALL, sizeof(*message))
				    : NULL;
		if (message) {
			*message = (struct message_mpi_call){
				.start_ns = start_ns,
				.end_ns = start_ns + (int64_t)(scale * (double)site->inside_ns),
				.stack = site->stack,
				.repeats = site->count - 1,
				.peer = -1,
				.function = site->function->number,
				.class = site->function->class,
			};
			start_ns = message->end_ns;
			agent->commit();
		}
	}
	polls->site_count = polls->untimed_left = polls->untimed = 0;
	polls->spun_ns = 0;
}

void polls_flush(struct polls *polls, int64_t now_ns)
{
	if (!polls->site_count)
		return;
	int64_t end_ns = polls_end_ns(polls, now_ns);
	if (now_ns - end_ns < SPINNING_NS) {
		polls->sites[0].inside_ns += now_ns - end_ns;
		end_ns = now_ns;
	}
	send_run(polls, end_ns);
	/* A loop that polled rapidly is likely to go on so, and need not prove it at length. */
	polls->rapid = polls->rapid >= RAPID_POLLS ? RAPID_POLLS - 2 : 0;
}

void polls_add(struct polls *polls, const struct poll_site *place, int64_t start_ns, int64_t end_ns)
{
	struct poll_site *site = polls_find(polls, place->caller, place->frame, place->function);
	if (start_ns - polls->last_ns > RUN_NS || (!site && polls->site_count == POLL_SITES)) {
		polls_flush(polls, start_ns);
		site = NULL;
	}
	int64_t inside_ns = end_ns - start_ns;
	if (polls->site_count) {
		int64_t gap_ns = start_ns - polls_end_ns(polls, start_ns);
		int64_t count = polls->untimed + 1, given_ns = polls->untimed * polls->share_ns;
		bool is_spinning = gap_ns < count * SPINNING_NS &&
				   (!polls->untimed || polls->share_ns == polls->period_ns);
		polls->period_ns = (end_ns - polls->last_ns) / count;
		polls->share_ns =
			polls->period_ns - inside_ns < SPINNING_NS ? polls->period_ns : inside_ns;
		if (is_spinning && polls->untimed && polls->period_ns < RAPID_NS) {
			polls->spun_ns += end_ns - polls->last_ns;
			probe(polls, inside_ns);
		}
		/* Untimed polls that were given too much give it back. */
		if (is_spinning)
			inside_ns = end_ns - polls->last_ns - given_ns;
		polls->rapid = polls->period_ns < RAPID_NS ? polls->rapid + 1 : 0;
	} else {
		polls->first_ns = start_ns;
	}
	if (!site) {
		site = &polls->sites[polls->site_count++];
		*site = *place;
		site->stack = agent->stack(library.bindings, library.binding_count);
	}
	site->count++;
	site->inside_ns = MAX(site->inside_ns + inside_ns, 0);
	polls->last_ns = end_ns;
	polls->untimed = 0;
	polls->untimed_left = polls->rapid >= RAPID_POLLS ? UNTIMED_POLLS : 0;
	if (end_ns - polls->first_ns >= RUN_NS)
		send_run(polls, end_ns);
}
