#include "witness/hub/jobs.h"

#include <sys/eventfd.h>

#include "witness/thread.h"

struct workers {
	pthread_mutex_t lock;
	pthread_cond_t has_work;
	struct jobs jobs;
	size_t unfinished, count, count_max;
	bool is_ending;
	pthread_t threads[];
};

int mailbox_open(struct mailbox *mailbox)
{
	pthread_mutex_init(&mailbox->lock, NULL);
	STAILQ_INIT(&mailbox->jobs);
	mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return mailbox->fd < 0 ? -errno : 0;
}

void mailbox_wake(struct mailbox *mailbox)
{
	eventfd_write(mailbox->fd, 1);
}

void mailbox_post(struct mailbox *mailbox, struct job *job)
{
	pthread_mutex_lock(&mailbox->lock);
	STAILQ_INSERT_TAIL(&mailbox->jobs, job, next);
	pthread_mutex_unlock(&mailbox->lock);
	mailbox_wake(mailbox);
}

static struct job *take_first(struct jobs *jobs)
{
	struct job *job = STAILQ_FIRST(jobs);

	if (job)
		STAILQ_REMOVE_HEAD(jobs, next);
	return job;
}

void mailbox_run(struct mailbox *mailbox)
{
	struct jobs taken = STAILQ_HEAD_INITIALIZER(taken);
	eventfd_t ignored;

	eventfd_read(mailbox->fd, &ignored);
	pthread_mutex_lock(&mailbox->lock);
	STAILQ_CONCAT(&taken, &mailbox->jobs);
	pthread_mutex_unlock(&mailbox->lock);
	for (struct job *job; (job = take_first(&taken));)
		job->run(job);
}

struct workers *workers_new(size_t count_max)
{
	struct workers *workers = calloc(1, sizeof(*workers) + count_max * sizeof(pthread_t));

	if (!workers)
		return NULL;
	pthread_mutex_init(&workers->lock, NULL);
	pthread_cond_init(&workers->has_work, NULL);
	STAILQ_INIT(&workers->jobs);
	workers->count_max = count_max;
	return workers;
}

static struct job *await_job(struct workers *workers, bool has_finished_one)
{
	struct job *job;

	with_lock(&workers->lock);
	workers->unfinished -= has_finished_one;
	while (!(job = take_first(&workers->jobs)) && !workers->is_ending)
		pthread_cond_wait(&workers->has_work, &workers->lock);
	return job;
}

static void *work(void *workers)
{
	for (struct job *job = await_job(workers, false); job; job = await_job(workers, true))
		job->run(job);
	return NULL;
}

int workers_submit(struct workers *workers, struct job *job)
{
	pthread_mutex_lock(&workers->lock);
	if (workers->unfinished >= workers->count && workers->count < workers->count_max &&
	    pthread_create(&workers->threads[workers->count], NULL, work, workers) == 0)
		workers->count++;

	bool has_threads = workers->count > 0;

	if (has_threads) {
		STAILQ_INSERT_TAIL(&workers->jobs, job, next);
		workers->unfinished++;
	}
	pthread_mutex_unlock(&workers->lock);
	pthread_cond_signal(&workers->has_work);
	return has_threads ? 0 : -EAGAIN;
}

void workers_free(struct workers *workers)
{
	if (!workers)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->is_ending = true;
	pthread_mutex_unlock(&workers->lock);
	pthread_cond_broadcast(&workers->has_work);
	for (size_t i = 0; i < workers->count; i++)
		pthread_join(workers->threads[i], NULL);
	free(workers);
}
