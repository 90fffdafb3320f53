# The agent, for targets on the host and in other containers. docs/install-container.md has the steps.
name: witness

services:
  agent:
    image: ${WITNESS_IMAGE:-localhost/witness:0.1.0}
    restart: unless-stopped
    pid: host
    # The host's name and its loopback, where a hub may listen.
    network_mode: host
    uts: host
    cap_drop: [ALL]
    cap_add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, SYS_ADMIN]
    # No no-new-privileges here: it would keep ptop from its file capabilities.
    security_opt: ["apparmor=witness"]
    # An entry's `cgroup` is then the path that the host shows.
    cgroup: host
    read_only: true
    mem_limit: 512m
    memswap_limit: 512m
    pids_limit: 512
    env_file: /etc/witness/agent.env
    environment:
      RUNNER_BOOTSTRAP_TOKEN_FILE: /run/secrets/bootstrap-token
    secrets: [bootstrap-token]
    volumes:
      - identity:/var/lib/witness
      - /etc/witness:/etc/witness:ro

secrets:
  bootstrap-token:
    file: /etc/credstore/witness.bootstrap-token

volumes:
  identity:
