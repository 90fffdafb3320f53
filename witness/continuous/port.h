/* The loopback port that serves the latest profiles and the metrics. */
#pragma once

#include "witness/continuous/outlet.h"

struct port;

/* The outlet has been configured, and must outlive the port. */
int port_open(const struct sockaddr_in *address, struct outlet *outlet, struct port **ret,
	      struct error *error);
void port_close(struct port *port);
DEFINE_RELEASE(struct port *, port_close)
