#include "witness/hub/service.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/signalfd.h>

#include "witness/formats/directory.h"
#include "witness/hub/route.h"
#include "witness/hub/server.h"
#include "witness/hub/sessions.h"
#include "witness/log.h"
#include "witness/notify.h"

#define HANDLERS_MAX 128 /* in each pool */
#define TICK_MS 1000
#define PEM_SIZE_MAX MIB
#define MALLOC_ARENAS_MAX 4

struct ticker {
	struct job job;
	struct hub *hub;
	const struct feature *feature;
	atomic_bool is_busy;
};

struct service {
	struct hub hub;
	struct buffer certificate, key;
	struct listener listener;
	int lock_fd, signal_fd;
	struct workers *workers[POOL_COUNT];
	struct ticker *tickers; /* one for each feature */
	size_t started_count;
};

static int read_pem(const char *path, const char *what, struct buffer *pem, struct error *error)
{
	int result = buffer_read_file(pem, AT_FDCWD, path, PEM_SIZE_MAX);

	if (result < 0)
		return error_set(error, result, "cannot read %s: %s", path, strerror(-result));
	if (!strstr((const char *)pem->items, what))
		return error_set(error, -EINVAL, "%s holds no %s in PEM form", path, what);
	return 0;
}

static int open_listener(struct service *service, const struct service_settings *settings,
			 struct error *error)
{
	struct listener *listener = &service->listener;
	int result = listener_bind(&settings->address, listener, error);

	if (result < 0)
		return result;
	if (!settings->key_path && !listener->is_loopback && !settings->allows_plain_http)
		return error_set(error, -EPERM,
				 "tokens would reach %s in the clear: give --tls-cert and --tls-key, or "
				 "--plain-http behind a proxy that does TLS",
				 listener->name);
	if (listen(listener->fd, SOMAXCONN) < 0)
		return error_set(error, -errno, "cannot listen on %s: %m", listener->name);
	return 0;
}

static int take_data_dir(struct service *service, struct error *error)
{
	const char *directory = service->hub.data_dir;
	char path[PATH_MAX];
	int result = directory_make(directory, S_IRWXU, error);

	if (result < 0)
		return result;
	snprintf(path, sizeof(path), "%s/hub.lock", directory);
	service->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (service->lock_fd < 0)
		return error_set(error, -errno, "cannot write to %s: %m", directory);
	if (flock(service->lock_fd, LOCK_EX | LOCK_NB) < 0)
		return error_set(error, -errno, "another hub is using %s", directory);
	return control_open(directory, &service->hub.control, error);
}

/* Before any thread starts, so that all of them inherit the mask. */
static int prepare_process(struct service *service, struct error *error)
{
	sigset_t signals;

	/* Each arena keeps what was freed in it, and the default is eight for each core. */
	mallopt(M_ARENA_MAX, MALLOC_ARENAS_MAX);
	/* A query's large arrays go back to the system at once, and what each upload needs does not. */
	mallopt(M_MMAP_THRESHOLD, 2 * MIB);
	mallopt(M_TRIM_THRESHOLD, 8 * MIB);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	service->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	service->hub.stop_fd = eventfd(0, EFD_CLOEXEC);
	service->hub.sessions = sessions_new();
	if (service->signal_fd < 0 || service->hub.stop_fd < 0 || !service->hub.sessions)
		return error_set(error, -errno, "cannot start: %m");
	for (size_t pool = 0; pool < POOL_COUNT; pool++)
		if (!(service->workers[pool] = workers_new(HANDLERS_MAX)))
			return error_set(error, -ENOMEM, "out of memory");
	return 0;
}

static void run_tick(struct job *job)
{
	struct ticker *ticker = owner_of(job, struct ticker, job);

	ticker->feature->tick(ticker->hub);
	ticker->is_busy = false;
}

static int start_features(struct service *service, struct error *error)
{
	size_t count = 1;

	while (hub_features[count])
		count++;
	service->tickers = calloc(count, sizeof(*service->tickers));
	if (!service->tickers)
		return error_set(error, -ENOMEM, "out of memory");
	for (size_t i = 0; i < count; i++) {
		int result = hub_features[i]->start ? hub_features[i]->start(&service->hub, error) : 0;

		if (result < 0)
			return result;
		service->tickers[service->started_count++] =
			(struct ticker){ { run_tick }, &service->hub, hub_features[i] };
	}
	return 0;
}

static int start(struct service *service, const struct service_settings *settings, struct error *error)
{
	int result = prepare_process(service, error);

	if (result == 0 && settings->key_path)
		result = read_pem(settings->certificate_path, "CERTIFICATE", &service->certificate, error)
				 ?: read_pem(settings->key_path, "PRIVATE KEY", &service->key, error);
	result = result ?: take_data_dir(service, error);
	result = result ?: open_listener(service, settings, error);
	if (result < 0)
		return result;

	struct server_tls tls = { (const char *)service->certificate.items,
				  (const char *)service->key.items };

	result = server_new(&service->hub, take_fd(&service->listener.fd), tls, service->workers,
			    &service->hub.server, error);
	return result ?: start_features(service, error);
}

static void serve(struct service *service)
{
	log_line("the hub is listening on %s://%s, with its data in %s",
		 service->key.count ? "https" : "http", service->listener.name, service->hub.data_dir);
	notify_service_manager("READY=1");
	do {
		for (size_t i = 0; i < service->started_count; i++) {
			struct ticker *ticker = &service->tickers[i];

			if (ticker->feature->tick && !atomic_exchange(&ticker->is_busy, true) &&
			    workers_submit(service->workers[POOL_CONTROL], &ticker->job) < 0)
				ticker->is_busy = false;
		}
	} while (!server_run(service->hub.server, service->signal_fd, TICK_MS));
	notify_service_manager("STOPPING=1");
	log_line("the hub is stopping");
}

static void stop(struct service *service)
{
	struct hub *hub = &service->hub;

	eventfd_write(hub->stop_fd, 1);
	if (hub->server)
		server_wind_down(hub->server);
	for (size_t pool = 0; pool < POOL_COUNT; pool++)
		workers_free(service->workers[pool]);
	while (service->started_count-- > 0)
		if (hub_features[service->started_count]->stop)
			hub_features[service->started_count]->stop(hub);
	server_free(hub->server);
	sessions_free(hub->sessions);
	sqlite3_close(hub->control);
	free(service->tickers);
	vec_free(&service->certificate);
	vec_free(&service->key);
	close_fd(&service->listener.fd);
	close_fd(&service->signal_fd);
	close_fd(&hub->stop_fd);
	close_fd(&service->lock_fd);
}

int service_run(const struct service_settings *settings, struct error *error)
{
	struct service service = {
		.hub = { .data_dir = settings->data_dir, .host_names = settings->host_names, .stop_fd = -1 },
		.listener.fd = -1,
		.lock_fd = -1,
		.signal_fd = -1,
	};
	int result = start(&service, settings, error);

	if (result == 0)
		serve(&service);
	stop(&service);
	return result;
}
