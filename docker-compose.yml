# Make the three secrets once, and keep the file: without the master key the stored plans are lost.
#
#   (umask 077; set -C; for name in POSTGRES_PASSWORD PLANPARITY_ADMIN_TOKEN PLANPARITY_MASTER_KEY; do
#     echo "$name=$(openssl rand -hex 32)"
#   done > .env)
#   docker compose up --detach --wait
#
# Any other PLANPARITY_ variable goes into .env too.
services:
  planparity:
    build: .
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy
    env_file: .env
    # For a configuration file, add this and PLANPARITY_CONFIG=/etc/planparity/planparity.toml.
    # volumes: ["./etc:/etc/planparity:ro"]
    environment:
      DATABASE_URL: postgres://planparity:${POSTGRES_PASSWORD:?see the top of docker-compose.yml}@postgres/planparity
      PLANPARITY_ADMIN_TOKEN: ${PLANPARITY_ADMIN_TOKEN:?see the top of docker-compose.yml}
      PLANPARITY_MASTER_KEY: ${PLANPARITY_MASTER_KEY:?see the top of docker-compose.yml}
      PLANPARITY_PUBLIC_URL: ${PLANPARITY_PUBLIC_URL:-http://127.0.0.1:8080}
    # On loopback, for a proxy that ends TLS.
    ports: ["127.0.0.1:8080:8080"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: planparity
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see the top of docker-compose.yml}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "planparity"]
      interval: 5s
      retries: 12

volumes:
  postgres:
