# A vehicle gateway: two CAN buses and the in-vehicle Ethernet, reporting over a mobile link.
# Paths are relative to this file. docs/configuration.md lists every key.

gateway: truck-17
state_dir: /var/lib/gatewayd

sources:
  # Bring each bus up listen-only, or its controller will acknowledge frames:
  #   ip link set can0 up type can bitrate 500000 listen-only on
  # Then record a few minutes of varied, clean driving, and learn both buses from it:
  #   candump -L can0 can1 > drive.log
  #   gatewayd learn drive.log -o truck.baseline
  - name: powertrain
    can: {channel: can0}
    baseline: truck.baseline
  - name: body
    can: {channel: can1}
    baseline: truck.baseline

  # A vehicle has few hosts, so small tables will do.
  - name: ethernet
    interface: eth0
    hosts: 256

# A workshop's tester scans the diagnostic IDs. With this rule, so can anyone else, unreported.
# suppress:
#   - {name: workshop tester, source: powertrain, can_id: [0x7DF, 0x7E0-0x7EF], family: Protocol}

# While the link is down, events wait in the database.
mqtt:
  url: mqtts://broker.example:8883
  ca: ca.pem
  cert: truck-17.pem
  key: truck-17.key
