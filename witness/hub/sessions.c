#include "witness/hub/sessions.h"

#include "common/vec.h"
#include "witness/thread.h"

struct session {
	char hash[TOKEN_HASH_SIZE];
	struct caller agent;
};

struct sessions {
	pthread_mutex_t lock;
	vec_of(struct session) open;
};

struct sessions *sessions_new(void)
{
	struct sessions *sessions = calloc(1, sizeof(*sessions));

	if (sessions)
		pthread_mutex_init(&sessions->lock, NULL);
	return sessions;
}

void sessions_free(struct sessions *sessions)
{
	if (sessions)
		vec_free(&sessions->open);
	free(sessions);
}

int sessions_open(struct sessions *sessions, const struct caller *agent, char token[TOKEN_SIZE])
{
	struct session session = { .agent = *agent };

	token_generate(TOKEN_AGENT, token);
	token_hash(token, session.hash);
	with_lock(&sessions->lock);
	return vec_push(&sessions->open, session);
}

void sessions_close(struct sessions *sessions, int64_t agent_serial)
{
	with_lock(&sessions->lock);
	vec_for_each(session, &sessions->open)
		if (session->agent.serial == agent_serial)
			*session = sessions->open.items[--sessions->open.count];
}

int sessions_look_up(struct sessions *sessions, const char *token, struct caller *ret, struct error *error)
{
	char hash[TOKEN_HASH_SIZE];

	token_hash(token, hash);
	with_lock(&sessions->lock);
	vec_for_each(session, &sessions->open) {
		if (equals(session->hash, hash)) {
			*ret = session->agent;
			return 0;
		}
	}
	return error_set(error, -EKEYREJECTED, "the tunnel of this session is closed");
}
