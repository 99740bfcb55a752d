# Lets the worker run `sandbox: { kind: 'bubblewrap' }`. See docs/sandbox.md.
#   docker compose -f docker-compose.yml -f deploy/compose.sandbox.yml up
services:
  worker:
    # Docker's defaults forbid new user namespaces, mounts inside them, and a fresh /proc. The worker stays
    # an ordinary user with no capabilities, and each command gets a system call filter of its own.
    security_opt: ['seccomp=unconfined', 'apparmor=unconfined', 'systempaths=unconfined']
    # The container's /tmp is held in memory, and no program can run from it.
    environment:
      TMPDIR: /var/tmp
    volumes: ['/var/tmp']
    # Hard bounds on the worker and all its commands together.
    mem_limit: ${WORKER_MEMORY:-8g}
    pids_limit: 4096
