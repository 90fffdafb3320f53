#include "witness/hub/clients.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#define AWAITED_MAX 2048
#define SLOWEST_BYTES_PER_SEC (16 * KIB)
#define CREDIT_SEC_MAX 300

struct client {
	TAILQ_ENTRY(client) entry;
	int fd;
	enum client_phase phase;
	uint64_t deadline_ns;
	bool is_dropped;
};

static const unsigned int patience_sec[] = {
	[CLIENT_NEW] = 10,
	[CLIENT_IDLE] = 120,
	[CLIENT_TRANSFER] = 10,
	[CLIENT_CLOSED] = 5,
};

int clients_open(struct clients *clients)
{
	TAILQ_INIT(&clients->awaited);
	clients->linger_fd = epoll_create1(EPOLL_CLOEXEC);
	return clients->linger_fd < 0 ? -errno : 0;
}

void clients_set_phase(struct clients *clients, struct client *client, enum client_phase phase)
{
	if (client->phase != CLIENT_SERVED) {
		TAILQ_REMOVE(&clients->awaited, client, entry);
		clients->awaited_count--;
	}
	if (phase != CLIENT_SERVED) {
		TAILQ_INSERT_TAIL(&clients->awaited, client, entry);
		clients->awaited_count++;
	}
	client->phase = phase;
	client->deadline_ns = clock_ns(CLOCK_MONOTONIC) + patience_sec[phase] * NS_PER_SEC;
}

/* A socket that is still libmicrohttpd's is only shut down, and comes back through clients_remove(). */
void clients_drop(struct clients *clients, struct client *client)
{
	enum client_phase phase = client->phase;

	clients_set_phase(clients, client, CLIENT_SERVED);
	if (phase == CLIENT_CLOSED) {
		epoll_ctl(clients->linger_fd, EPOLL_CTL_DEL, client->fd, NULL);
		close(client->fd);
		free(client);
		return;
	}
	shutdown(client->fd, SHUT_RDWR);
	client->is_dropped = true;
	clients->dropped_count += phase != CLIENT_IDLE;
}

void clients_close(struct clients *clients)
{
	for (struct client *client = TAILQ_FIRST(&clients->awaited), *next; client; client = next) {
		next = TAILQ_NEXT(client, entry);
		clients_drop(clients, client);
	}
	close_fd(&clients->linger_fd);
}

/* One in a transfer has shown a token, so it goes last. */
static struct client *least_deserving(struct clients *clients)
{
	for (struct client *client = TAILQ_FIRST(&clients->awaited); client;
	     client = TAILQ_NEXT(client, entry))
		if (client->phase != CLIENT_TRANSFER)
			return client;
	return TAILQ_FIRST(&clients->awaited);
}

struct client *clients_add(struct clients *clients, int fd)
{
	struct client *client = malloc(sizeof(*client));

	if (!client)
		return NULL;
	if (clients->awaited_count >= AWAITED_MAX)
		clients_drop(clients, least_deserving(clients));
	*client = (struct client){ .fd = fd, .phase = CLIENT_SERVED };
	clients_set_phase(clients, client, CLIENT_NEW);
	return client;
}

void client_credit(struct client *client, size_t size)
{
	client->deadline_ns = MIN(client->deadline_ns + size * NS_PER_SEC / SLOWEST_BYTES_PER_SEC,
				  clock_ns(CLOCK_MONOTONIC) + CREDIT_SEC_MAX * NS_PER_SEC);
}

/* Closing while the client still sends would reset the reply away, so it is left to close first. */
void clients_remove(struct clients *clients, struct client *client)
{
	struct epoll_event event = { EPOLLIN, { .ptr = client } };
	char unread;
	ssize_t size = recv(client->fd, &unread, 1, MSG_PEEK | MSG_DONTWAIT);
	bool is_open = size > 0 || (size < 0 && errno == EAGAIN);
	auto_close int fd = is_open && !client->is_dropped ? fcntl(client->fd, F_DUPFD_CLOEXEC, 0) : -1;

	if (fd >= 0 && epoll_ctl(clients->linger_fd, EPOLL_CTL_ADD, fd, &event) == 0) {
		shutdown(fd, SHUT_WR);
		client->fd = take_fd(&fd);
		return clients_set_phase(clients, client, CLIENT_CLOSED);
	}
	clients_set_phase(clients, client, CLIENT_SERVED);
	free(client);
}

void clients_drain(struct clients *clients)
{
	struct epoll_event events[64];
	int count = epoll_wait(clients->linger_fd, events, ARRAY_SIZE(events), 0);

	for (int i = 0; i < count; i++) {
		struct client *client = events[i].data.ptr;
		/* On TCP, MSG_TRUNC discards without copying. */
		ssize_t size = recv(client->fd, NULL, MIB, MSG_TRUNC | MSG_DONTWAIT);

		if (size == 0 || (size < 0 && errno != EAGAIN))
			clients_drop(clients, client);
	}
}

void clients_drop_overdue(struct clients *clients)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	for (struct client *client = TAILQ_FIRST(&clients->awaited), *next; client; client = next) {
		next = TAILQ_NEXT(client, entry);
		if (client->deadline_ns < now_ns)
			clients_drop(clients, client);
	}
}
