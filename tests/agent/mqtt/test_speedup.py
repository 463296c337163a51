from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from heatcast.mqtt.speedup import speed_up_properties


def test_properties_behave_as_before():
    speed_up_properties()
    sent, received = Properties(PacketTypes.CONNECT), Properties(PacketTypes.CONNECT)
    sent.ReceiveMaximum = 1000
    assert received.isEmpty()
    assert sent.pack() == b"\x03\x21\x03\xe8"
    assert received.unpack(sent.pack())[0].ReceiveMaximum == 1000
    assert received.unpack(b"\0")[0].isEmpty()
