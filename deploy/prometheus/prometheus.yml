# An example. Files are relative to this one.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: granusense # alerts.yml relies on this name
    static_configs:
      - targets: ["sensor.plant.example:8000"] # the name must be in the service's http.names
    # For a service on loopback, use 127.0.0.1:8000 and delete the rest.
    scheme: https
    tls_config:
      ca_file: granusense.pem # the service's certificate, or its authority's
    authorization:
      credentials_file: granusense.token # from: granusense token create service.toml prometheus
