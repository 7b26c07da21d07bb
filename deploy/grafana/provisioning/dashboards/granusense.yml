apiVersion: 1
providers:
  - name: granusense
    folder: granusense
    type: file
    options:
      path: /etc/grafana/dashboards/granusense
