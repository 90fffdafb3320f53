/* ptop holds capabilities that its caller does not, so it trusts nothing that it was started with. */
#pragma once

/* Clears the environment, repairs descriptors 0 to 2, closes strays, and resets signals and the umask. */
int startup_inherit_nothing(void);

/* Checks that PROTOCOL_FD leads to our parent, and ties our life to it. */
int startup_adopt_caller(void);

/* Makes a write to a peer that has stopped reading fail instead of hanging. */
int startup_bound_socket(int socket, int seconds);
