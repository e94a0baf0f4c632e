# promtool test rules dashboards/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 30s
tests:
  - name: a draining buffer, but not one that outlasts its period
    interval: 1m
    input_series:
      - series: 'idlease_buffer_remaining_seconds{sequence="orders", instance="a"}'
        values: 300 240 180 100 40
      - series: 'idlease_buffer_remaining_seconds{sequence="minutely"}'
        values: 50x4
      - series: 'idlease_period_remaining_seconds{sequence="minutely"}'
        values: 30x4
    alert_rule_test:
      - {eval_time: 2m, alertname: IdleaseBufferLow, exp_alerts: []}
      - eval_time: 4m
        alertname: IdleaseBufferLow
        exp_alerts:
          - exp_labels: {severity: critical, sequence: orders, instance: a}
            exp_annotations:
              summary: "orders on a has 40s of IDs buffered"
              runbook_url: docs/monitoring.md#idleasebufferlow

  - name: lasting failures, but not a blip
    interval: 1m
    input_series:
      - series: 'idlease_leases_total{sequence="orders", outcome="unavailable"}'
        values: 0+60x6
      - series: 'idlease_leases_total{sequence="orders", outcome="ok"}'
        values: 0+60x6
      - series: 'idlease_leases_total{sequence="blip", outcome="unavailable"}'
        values: 0 0 5x4
    alert_rule_test:
      - {eval_time: 3m, alertname: IdleaseLeasesFailing, exp_alerts: []}
      - eval_time: 5m
        alertname: IdleaseLeasesFailing
        exp_alerts:
          - exp_labels: {severity: warning, sequence: orders, outcome: unavailable}
            exp_annotations:
              summary: "Leases of orders keep failing: unavailable"
              runbook_url: docs/monitoring.md#idleaseleasesfailing

  - name: a floor is needed, and then given
    interval: 1m
    input_series:
      - series: 'idlease_needs_floor{sequence="orders", instance="a"}'
        values: 0 1 1 0
      - series: 'idlease_needs_floor{sequence="orders", instance="b"}'
        values: 0 0 1 0
    alert_rule_test:
      - {eval_time: 1m, alertname: IdleaseNeedsFloor, exp_alerts: []}
      - eval_time: 2m
        alertname: IdleaseNeedsFloor
        exp_alerts:
          - exp_labels: {severity: critical, sequence: orders}
            exp_annotations:
              summary: "orders has stopped leasing until it gets a floor"
              runbook_url: docs/monitoring.md#idleaseneedsfloor
      - {eval_time: 3m, alertname: IdleaseNeedsFloor, exp_alerts: []}

  - name: one rollback
    interval: 1m
    input_series:
      - series: 'idlease_rollbacks_total{sequence="orders"}'
        values: 0 0 1x40
    alert_rule_test:
      - {eval_time: 1m, alertname: IdleaseRollbackSeen, exp_alerts: []}
      - eval_time: 2m
        alertname: IdleaseRollbackSeen
        exp_alerts:
          - exp_labels: {severity: critical, sequence: orders}
            exp_annotations:
              summary: "The store of orders has gone back to an older state"
              runbook_url: docs/monitoring.md#idleaserollbackseen
      - {eval_time: 40m, alertname: IdleaseRollbackSeen, exp_alerts: []}

  - name: a period that fills too fast, but not one that ends in time or has just begun
    interval: 1m
    input_series:
      - series: 'idlease_used_ratio{sequence="fast"}'
        values: 0.1+0.005x30
      - series: 'idlease_period_remaining_seconds{sequence="fast"}'
        values: 36000-60x30
      - series: 'idlease_used_ratio{sequence="in_time"}'
        values: 0.9+0.001x30
      - series: 'idlease_period_remaining_seconds{sequence="in_time"}'
        values: 3600-60x30
      - series: 'idlease_used_ratio{sequence="anew"}'
        values: 0.8x9 0+0.0001x20
      - series: 'idlease_period_remaining_seconds{sequence="anew"}'
        values: 600-60x9 86400-60x20
    alert_rule_test:
      - {eval_time: 5m, alertname: IdleasePeriodWillFill, exp_alerts: []}
      - eval_time: 30m
        alertname: IdleasePeriodWillFill
        exp_alerts:
          - exp_labels: {severity: warning, sequence: fast}
            exp_annotations:
              summary: "At this rate fast runs out of serials before its period ends"
              runbook_url: docs/monitoring.md#idleaseperiodwillfill

  - name: a range, but not a period or a pool
    interval: 1m
    input_series:
      - series: 'idlease_used_ratio{sequence="orders"}'
        values: 0.89 0.92
      - series: 'idlease_used_ratio{sequence="pool:coupons"}'
        values: 0.95 0.95
      - series: 'idlease_used_ratio{sequence="daily"}'
        values: 0.95 0.95
      - series: 'idlease_period_remaining_seconds{sequence="daily"}'
        values: 120 60
    alert_rule_test:
      - {eval_time: 0m, alertname: IdleaseRangeNearlySpent, exp_alerts: []}
      - eval_time: 1m
        alertname: IdleaseRangeNearlySpent
        exp_alerts:
          - exp_labels: {severity: warning, sequence: orders}
            exp_annotations:
              summary: "orders has used 92% of its range"
              runbook_url: docs/monitoring.md#idleaserangenearlyspent

  - name: a small pool and a draining one, but not one that lasts
    interval: 1m
    input_series:
      - series: 'idlease_pool_remaining_codes{pool="small"}'
        values: 900x20
      - series: 'idlease_pool_remaining_codes{pool="draining"}'
        values: 100000-100x20
      - series: 'idlease_pool_remaining_codes{pool="lasting"}'
        values: 100000-10x20
    alert_rule_test:
      - {eval_time: 5m, alertname: IdleasePoolNearlyEmpty, exp_alerts: []}
      - eval_time: 20m
        alertname: IdleasePoolNearlyEmpty
        exp_alerts:
          - exp_labels: {severity: warning, pool: small}
            exp_annotations:
              summary: "The pool small has under 1,000 codes, or under a day's worth"
              runbook_url: docs/monitoring.md#idleasepoolnearlyempty
          - exp_labels: {severity: warning, pool: draining}
            exp_annotations:
              summary: "The pool draining has under 1,000 codes, or under a day's worth"
              runbook_url: docs/monitoring.md#idleasepoolnearlyempty
