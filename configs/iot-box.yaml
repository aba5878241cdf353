# An IoT edge box that routes for its devices and runs its own broker.
# Paths are relative to this file. docs/configuration.md lists every key.

# `gateway` is left out, so the host name is used.

sources:
  # Watch the devices' side, where their own addresses show. Watching the uplink too would
  # report a forwarded attack twice.
  - name: devices
    interface: br-lan
    # backend: scapy    # for a kernel on which the default ring cannot be mapped

# Plain MQTT is accepted because the broker is on this machine.
mqtt:
  url: mqtt://127.0.0.1:1883
