apiVersion: 1
datasources:
  - name: granusense
    uid: granusense
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL # from Grafana's environment
    jsonData:
      timeInterval: 5s # Prometheus's scrape interval
