# A roadside unit: the backhaul, and the cabinet's own network of controller and cameras.
# Paths are relative to this file. docs/configuration.md lists every key.

gateway: rsu-a9-km42
state_dir: /var/lib/gatewayd

sources:
  # It faces a large network: track more hosts, and buffer longer bursts.
  - name: backhaul
    interface: eth0
    hosts: 8192
    buffer_mb: 16

  # A mirror port of the cabinet's switch. The kernel drops the cameras' video before it is copied.
  # Whatever a filter leaves out is not watched, so keep it narrow.
  - name: cabinet
    interface: eth1
    filter: not (udp and src net 192.0.2.16/28 and dst host 192.0.2.2 and dst port 5004)
    hosts: 256

# The operator's own vulnerability scanner, in its maintenance window. At any other time it is reported.
suppress:
  - name: nightly audit
    src: 198.51.100.8/30
    family: [Recon, BruteForce]
    time: 23:00-04:00
    zone: UTC

mqtt:
  url: mqtts://broker.example:8883
  ca: ca.pem
  cert: rsu-a9-km42.pem
  key: rsu-a9-km42.key
