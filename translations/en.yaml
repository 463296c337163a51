# The words of the add-on's Configuration tab.
configuration:
  energy_entities:
    name: Energy sensors
    description: Counters of the heat pump's electricity, not of its heat. Several add up.
  power_entities:
    name: Power sensors
    description: Sensors of its electric power. Beside energy sensors they only fill gaps.
  outdoor_entity:
    name: Outdoor temperature
    description: A thermometer outdoors, or a weather entity.
  price_per_kwh:
    name: Price per kWh
    description: In Home Assistant's currency. It adds the cost sensors.
  weather_provider:
    name: Weather provider
    description: Fetches a weather forecast. The provider learns roughly where your home is.
  weather_contact:
    name: Contact for the weather provider
    description: Your e-mail address, which MET Norway requires.
  preset:
    name: Device on MQTT
    description: Reads this kind of device straight from the broker. It brings no history.
  preset_topic:
    name: The device's topic
    description: The beginning that all of its MQTT topics share.
  preset_channels:
    name: The device's channels
    description: The numbers of the channels that measure the heat pump. Add each one by itself.
  preset_scale:
    name: The device's scale
    description: Multiplies its electricity, such as -1 for a reversed clamp.
  pump_id:
    name: Pump id
    description: Names the pump and its sensors, so choose it before you build a dashboard.
  feeder:
    name: Feeder
    description: The part of the grid that supplies your home, as your grid operator calls it.
  pump_type:
    name: Heat source
    description: Whether the pump takes its heat from the air or from the ground.
  heat_kw:
    name: Heat output in kW
    description: The nominal heat output on the nameplate.
  electric_kw:
    name: Electric power in kW
    description: The most that the pump draws without its backup heater.
  heater_kw:
    name: Backup heater in kW
    description: Give 0 if there is none.
  gateway_id:
    name: Name at the operator
    description: Give the name that the operator's access rules expect, if the log asks for it.
  uplink_url:
    name: Grid operator's broker
    description: Forecasts are sent there, such as mqtts://grid.example. Without it they stay at home.
  uplink_username:
    name: User name at the operator
    description: It needs an address that begins with mqtts://.
  uplink_password:
    name: Password at the operator
    description: The password for that user name.
  uplink_ca_file:
    name: Operator's certificate authority
    description: The name of a PEM file in Home Assistant's ssl folder.
  uplink_cert_file:
    name: Your certificate
    description: The name of a PEM file in Home Assistant's ssl folder.
  uplink_key_file:
    name: Your certificate's key
    description: The name of a PEM file in Home Assistant's ssl folder.
  broker_url:
    name: Your own broker
    description: Only if Home Assistant's MQTT broker is not the Mosquitto add-on.
  broker_username:
    name: User name at your broker
    description: Only with your own broker.
  broker_password:
    name: Password at your broker
    description: Only with your own broker.
