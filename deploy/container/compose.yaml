# Put heatcast.toml in ./config, with state_dir = "/var/lib/heatcast".
services:
  heatcast:
    build:
      context: ../..
      dockerfile: deploy/container/Dockerfile
    restart: unless-stopped
    init: true
    network_mode: host  # to reach a broker on this machine's loopback
    volumes:
      - ./config:/etc/heatcast:ro
      - state:/var/lib/heatcast
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 256m
    logging:
      driver: local

volumes:
  state:
