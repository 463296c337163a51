# The operator's side, with its broker and database.
# 1. Set POSTGRES_PASSWORD and HEATCAST_TOKEN in ./.env; `openssl rand -hex 16` makes each.
# 2. Put ca.crt, broker.crt, broker.key, operator.crt and operator.key in ./certs, but not ca.key.
#    User 1883 must be able to read broker.key, and user 10001 operator.key.
# 3. Put your tables and dataset in ./tables, and name them in operator.toml.
name: heatcast

x-common: &common
  restart: unless-stopped
  logging:
    driver: local

services:
  operator:
    <<: *common
    build:
      context: ../..
      dockerfile: deploy/operator/Dockerfile
    init: true
    depends_on: [broker, postgres]  # It waits for both by itself.
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      HEATCAST_TOKEN: ${HEATCAST_TOKEN:?set it in .env}
      HEATCAST_DB: postgresql://heatcast@postgres/heatcast  # for `report` and `erase`
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ./operator.toml:/etc/heatcast/operator.toml:ro
      - ./certs:/etc/heatcast/certs:ro
      - ./tables:/etc/heatcast/tables:ro
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 1m

  broker:
    <<: *common
    image: eclipse-mosquitto:2.0
    ports: ["8883:8883"]
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ../mosquitto:/etc/mosquitto/conf.d:ro
      - ./certs:/etc/mosquitto/heatcast
      - ../mosquitto/heatcast.acl:/etc/mosquitto/heatcast/heatcast.acl:ro
      - broker:/mosquitto/data

  postgres:
    <<: *common
    image: postgres:17
    environment:
      POSTGRES_USER: heatcast
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data

volumes:
  broker:
  postgres:
