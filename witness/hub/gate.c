#include "witness/hub/gate.h"

#include <malloc.h>

#include "common/intern.h"
#include "common/meter.h"
#include "witness/thread.h"

static struct {
	pthread_mutex_t lock;
	pthread_cond_t released;
	size_t held_size;
	bool has_oversize;
} gate = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

void gate_hold(struct gate_pass *pass, size_t size)
{
	pass->wanted_size += size;
	if (pass->is_oversize)
		return;

	with_lock(&gate.lock);
	while (gate.held_size + size > GATE_SHARED_MAX && gate.has_oversize)
		pthread_cond_wait(&gate.released, &gate.lock);
	if (gate.held_size + size > GATE_SHARED_MAX) {
		pass->is_oversize = gate.has_oversize = true;
	} else {
		gate.held_size += size;
		pass->held_size += size;
	}
}

void gate_leave(struct gate_pass *pass)
{
	if (pass->wanted_size > GATE_SHARED_MAX)
		malloc_trim(0);

	with_lock(&gate.lock);
	gate.held_size -= pass->held_size;
	gate.has_oversize &= !pass->is_oversize;
	pthread_cond_broadcast(&gate.released);
}

static void on_growth(void *pass, size_t size)
{
	gate_hold(pass, size);
}

void gate_begin_decoding(struct gate_pass *pass)
{
	intern_limit_thread(GATE_DECODED_MAX);
	meter_watch_thread(on_growth, pass);
}

int gate_end_decoding(struct error *error)
{
	meter_watch_thread(NULL, NULL);
	if (intern_limit_thread(SIZE_MAX))
		return error_set(error, -EFBIG, "the request decodes to more than the limit of %zu MiB",
				 GATE_DECODED_MAX / MIB);
	return 0;
}
