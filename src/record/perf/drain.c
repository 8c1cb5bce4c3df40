#include "record/perf/drain.h"

#include "base/clock.h"

/* A ring's next record. */
struct front {
	size_t ring;
	uint64_t tail, head;
	int64_t time_ns;
	uint16_t size_bytes;
	uint64_t full_at; /* the head, if the ring was full then; else 0 */
};

/* Records are aligned to 8 bytes, so a word never wraps. */
static uint64_t word_at(const struct perf_ring *ring, uint64_t position)
{
	uint64_t word;
	memcpy(&word, ring->data + (position & (ring->size_bytes - 1)), sizeof(word));
	return word;
}

/* False if the ring has no more before the horizon. */
static bool peek(const struct perf_ring *ring, int64_t horizon_ns, struct front *front)
{
	if (front->tail >= front->head)
		return false;
	struct perf_event_header header;
	uint64_t first = word_at(ring, front->tail);
	memcpy(&header, &first, sizeof(header));
	front->size_bytes = MAX(header.size, sizeof(header));
	size_t time_offset = header.type == PERF_RECORD_SAMPLE ? 24 : front->size_bytes - 16;
	front->time_ns = (int64_t)word_at(ring, front->tail + time_offset);
	return front->time_ns < horizon_ns;
}

static void sift_down(struct front *heap, size_t count, size_t at)
{
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && heap[child + 1].time_ns < heap[child].time_ns;
		if (heap[at].time_ns <= heap[child].time_ns)
			return;
		struct front upper = heap[at];
		heap[at] = heap[child];
		heap[child] = upper;
	}
}

static void take(const struct perf_ring *ring, struct perf_decoder *decoder, struct front *front)
{
	_Alignas(8) uint8_t joined[UINT16_MAX];
	size_t offset = front->tail & (ring->size_bytes - 1), to_end = ring->size_bytes - offset;
	const uint8_t *record = ring->data + offset;
	if (front->size_bytes > to_end) {
		memcpy(joined, record, to_end);
		memcpy(joined + to_end, ring->data, front->size_bytes - to_end);
		record = joined;
	}
	perf_decoder_take(decoder, ring, cursor_over(record, front->size_bytes));
	front->tail += front->size_bytes;
	if (front->tail == front->full_at)
		perf_decoder_overflow(decoder, ring);
	/* Pairs with the kernel's read of data_tail: the record is not overwritten before this. */
	__atomic_store_n(&ring->control->data_tail, front->tail, __ATOMIC_RELEASE);
}

struct err *perf_drain(const struct perf_events *events, struct perf_decoder *decoder,
		       int64_t horizon_ns)
{
	AUTO(vec_deinit) VEC(struct front) heap = { 0 };
	for (size_t i = 0; i < events->rings.count; i++) {
		const struct perf_ring *ring = &events->rings.items[i];
		struct front front = { .ring = i, .tail = ring->control->data_tail };
		/* Pairs with the kernel's store to data_head: the records before it are whole. */
		front.head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
		if (front.head - front.tail + ring->record_bytes > ring->size_bytes)
			front.full_at = front.head;
		if (peek(ring, horizon_ns, &front))
			TRY(vec_push(&heap, front));
	}
	for (size_t i = heap.count / 2; i-- > 0;)
		sift_down(heap.items, heap.count, i);

	while (heap.count) {
		const struct perf_ring *ring = &events->rings.items[heap.items[0].ring];
		take(ring, decoder, &heap.items[0]);
		if (!peek(ring, horizon_ns, &heap.items[0]))
			heap.items[0] = heap.items[--heap.count];
		sift_down(heap.items, heap.count, 0);
	}
	return NULL;
}

int perf_drain_interval_ms(const struct perf_events *events)
{
	int64_t samples = (int64_t)events->rings.items[0].size_bytes / events->stack_bytes;
	int64_t interval_ms = samples / 4 * events->period_ns / NS_PER_MS;
	/* Files are opened when their mapping is drained, which is best done while they exist. */
	return (int)MIN(MAX(interval_ms, 1), 20);
}
