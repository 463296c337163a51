# The Home Assistant add-on. docs/gateway/home-assistant.md describes its options.
name: heatcast
version: "0.3.0" # the package's; the Supervisor offers an update when it changes
slug: heatcast
description: Forecasts your heat pump's electricity, from the history in Home Assistant
arch: [aarch64, amd64]
homeassistant_api: true
services: ["mqtt:want"]
map:
  - type: ssl
    read_only: true
backup: cold # a copy of a database that is being written may not open
timeout: 30
options:
  energy_entities: []
  power_entities: []
  preset_channels: []
  weather_provider: none
schema:
  energy_entities: ["str?"]
  power_entities: ["str?"]
  outdoor_entity: str?
  price_per_kwh: float(0,)?
  weather_provider: list(none|open-meteo|met-norway)
  weather_contact: str?
  preset: list(ebusd|emonhp|ems-esp|espaltherma|heishamon|shelly-em|shelly-pro-em|tasmota|zigbee2mqtt)?
  preset_topic: str?
  # The form can edit a list only of texts. Unlike `str`, `match` also takes stored numbers.
  preset_channels: ["match(^[0-9]+$)?"]
  preset_scale: float?
  pump_id: str?
  feeder: str?
  pump_type: list(air|ground)?
  heat_kw: float(0,)?
  electric_kw: float(0,)?
  heater_kw: float(0,)?
  gateway_id: str?
  uplink_url: str?
  uplink_username: str?
  uplink_password: password?
  uplink_ca_file: str?
  uplink_cert_file: str?
  uplink_key_file: str?
  broker_url: str?
  broker_username: str?
  broker_password: password?
