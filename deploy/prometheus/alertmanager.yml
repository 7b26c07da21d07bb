# An example. It tells nobody until its receivers are filled in.
route:
  receiver: engineers
  group_by: [alertname, instance, line]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 12h
  routes:
    - matchers: ['priority="high"']
      receiver: on-call
      repeat_interval: 1h

# A service that is down gives one alert, whatever alarms it had.
inhibit_rules:
  - source_matchers: ['alertname="GranusenseDown"']
    target_matchers: ['alertname=~"Granusense.+"', 'alertname!="GranusenseDown"']
    equal: [instance]

receivers:
  - name: on-call
    # webhook_configs:
    #   - url: https://pager.plant.example/alerts
  - name: engineers
    # email_configs:
    #   - to: pat@plant.example
    #     from: granusense@plant.example
    #     smarthost: mail.plant.example:587
