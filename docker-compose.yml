# One project, with PostgreSQL and Dask. See docs/deployment.md.
name: pathfinder

x-pathfinder: &pathfinder
  build: .
  init: true
  user: "1000"
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - &projects projects:/projects
    - &cache cache:/home/pathfinder/.cache
    - &data ${DATA:-./data}:/data:ro

# Dask runs any code that it is sent, and the host's users can reach a container's unpublished ports.
# So every connection needs this certificate and its key.
x-dask-tls: &dask-tls
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: &certificate /home/pathfinder/.cache/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: *certificate
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: *certificate
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: *certificate

x-environment: &environment
  <<: *dask-tls
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
  PATHFINDER_SCHEDULER: tls://scheduler:8786

x-patience: &patience { interval: 10s, timeout: 10s, retries: 6, start_period: 60s }

x-worker: &worker
  <<: *pathfinder
  restart: unless-stopped
  environment: *dask-tls
  depends_on:
    scheduler: { condition: service_healthy }
  healthcheck:
    <<: *patience
    test: [CMD, python, -c, &ask "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])", "http://127.0.0.1:8790/health"]

services:
  app:
    <<: *pathfinder
    restart: unless-stopped
    command: pathfinder serve /projects/${PROJECT:?set PROJECT in .env} --host 0.0.0.0 --port 8000
    environment:
      <<: *environment
      PATHFINDER_TOKEN: ${PATHFINDER_TOKEN:-}
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    depends_on:
      move: { condition: service_completed_successfully }
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, *ask, "http://127.0.0.1:8000/healthz"]

  # It does nothing once the project is in PostgreSQL.
  move:
    <<: *pathfinder
    command: pathfinder move-database /projects/${PROJECT} postgresql://pathfinder@db/pathfinder
    environment: *environment
    depends_on:
      db: { condition: service_healthy }

  db:
    image: postgres:17
    restart: unless-stopped
    user: postgres
    environment:
      POSTGRES_USER: pathfinder
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, pathfinder]

  # Creates Dask's certificate on the first start. Running services keep using it, so it is never replaced.
  certificate:
    <<: *pathfinder
    command:
      - sh
      - -ec
      - |
        test -s "$$0" && exit
        umask 077
        openssl req -x509 -newkey rsa:3072 -nodes -days 36500 -subj /CN=dask -keyout "$$0.new" -out "$$0.new"
        mv "$$0.new" "$$0"
      - *certificate

  scheduler:
    <<: *pathfinder
    restart: unless-stopped
    command: dask scheduler --protocol tls --port 8786 --no-dashboard --dashboard-address 127.0.0.1:8787
    environment: *dask-tls
    depends_on:
      certificate: { condition: service_completed_successfully }
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, *ask, "http://127.0.0.1:8787/health"]

  worker:
    <<: *worker
    command: dask worker tls://scheduler:8786 --nthreads 1 --memory-limit 4GB --no-dashboard --dashboard-address 127.0.0.1:8790
    deploy:
      replicas: ${WORKERS:-2}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args: { TORCH_INDEX: "https://pypi.org/simple" }
    command: >-
      dask worker tls://scheduler:8786 --nthreads 1 --memory-limit 16GB --resources GPU=1
      --no-dashboard --dashboard-address 127.0.0.1:8790
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  # docker compose run --rm cli COMMAND ...
  cli:
    <<: *pathfinder
    profiles: [cli]
    entrypoint: [pathfinder]
    # Backups go to a directory of the host, which `down --volumes` does not delete.
    volumes: [*projects, *cache, *data, "${BACKUPS:-./backups}:/backups"]
    environment:
      <<: *environment
      PATHFINDER_BACKUP_DIRECTORY: /backups
    depends_on:
      db: { condition: service_healthy }

volumes:
  projects:
  cache:
  database:
