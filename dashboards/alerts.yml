# Prometheus alert rules. Each runbook_url is a path in this repository; put the address at which
# your team reads it in front.
groups:
  - name: idlease
    rules:
      # A buffer that outlasts its period is long enough, however short that is.
      - alert: IdleaseBufferLow
        expr: |
          idlease_buffer_remaining_seconds < 120
            unless idlease_buffer_remaining_seconds >= idlease_period_remaining_seconds
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sequence }} on {{ $labels.instance }} has {{ $value | humanizeDuration }} of IDs buffered"
          runbook_url: docs/monitoring.md#idleasebufferlow

      - alert: IdleaseLeasesFailing
        expr: sum by (job, sequence, outcome) (rate(idlease_leases_total{outcome!="ok"}[2m])) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Leases of {{ $labels.sequence }} keep failing: {{ $labels.outcome }}"
          runbook_url: docs/monitoring.md#idleaseleasesfailing

      # A floor hook answers within seconds, and needs nobody's help.
      - alert: IdleaseNeedsFloor
        expr: max by (job, sequence) (idlease_needs_floor) == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sequence }} has stopped leasing until it gets a floor"
          runbook_url: docs/monitoring.md#idleaseneedsfloor

      - alert: IdleaseRollbackSeen
        expr: sum by (job, sequence) (increase(idlease_rollbacks_total[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The store of {{ $labels.sequence }} has gone back to an older state"
          runbook_url: docs/monitoring.md#idleaserollbackseen

      # The share falls when a period begins, so the slope is cut off at zero.
      - alert: IdleasePeriodWillFill
        expr: |
          max by (job, sequence) (
            idlease_used_ratio
              + clamp_min(deriv(idlease_used_ratio[30m]), 0) * idlease_period_remaining_seconds
          ) >= 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "At this rate {{ $labels.sequence }} runs out of serials before its period ends"
          runbook_url: docs/monitoring.md#idleaseperiodwillfill

      # A pool's sequence has the next alert.
      - alert: IdleaseRangeNearlySpent
        expr: |
          max by (job, sequence) (
            idlease_used_ratio{sequence!~"pool:.*"} unless idlease_period_remaining_seconds
          ) >= 0.9
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sequence }} has used {{ $value | humanizePercentage }} of its range"
          runbook_url: docs/monitoring.md#idleaserangenearlyspent

      - alert: IdleasePoolNearlyEmpty
        expr: |
          min by (job, pool) (idlease_pool_remaining_codes) < 1000
            or min by (job, pool) (predict_linear(idlease_pool_remaining_codes[1h], 86400)) < 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} has under 1,000 codes, or under a day's worth"
          runbook_url: docs/monitoring.md#idleasepoolnearlyempty
