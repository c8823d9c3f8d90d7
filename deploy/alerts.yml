# Prometheus alert rules for streamclf. Name this file under `rule_files`. docs/operations.md says what to do about each.
groups:
  - name: streamclf
    rules:
      - alert: StreamclfUnreachable
        expr: streamclf_redis_up == 0 or absent(streamclf_redis_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Redis does not answer, or no streamclf server can be scraped.

      - alert: StreamclfNoWorker
        expr: max by (model) (streamclf_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker serves {{ $labels.model }}.

      - alert: StreamclfProblem
        expr: max by (model) (streamclf_problem) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} cannot be served or saved."

      - alert: StreamclfBacklog
        expr: max by (model, stream) (min_over_time(streamclf_backlog[5m]) > 100 and delta(streamclf_backlog[5m]) >= 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The workers of {{ $labels.model }} do not keep up with {{ $labels.stream }}.

      # A code has no counter until its first rejection, and `increase` would miss that one.
      - alert: StreamclfRejections
        expr: >
          max by (model, code) (
            increase(streamclf_rejected_total[15m]) > 0
            or (streamclf_rejected_total unless streamclf_rejected_total offset 15m)
              and on (model) streamclf_workers offset 15m
          )
        labels: {severity: warning}
        annotations:
          summary: Messages to {{ $labels.model }} are rejected as {{ $labels.code }}.

      - alert: StreamclfStalledGroup
        expr: max by (model) (streamclf_stalled_groups) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A consumer group keeps a stream of {{ $labels.model }} from being trimmed.

      - alert: StreamclfTrafficChanged
        expr: max by (model) (streamclf_traffic_changed) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The requests to {{ $labels.model }} are unlike those that it was measured on.

      - alert: StreamclfPrecisionNotPromised
        expr: min by (model) (streamclf_precision_promised) == 0 unless on (model) streamclf_traffic_changed == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} lacks the evidence to promise its precision."

      - alert: StreamclfAccuracyStale
        expr: max by (model) (streamclf_accuracy_stale) == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: Nobody has measured {{ $labels.model }} lately.

      - alert: StreamclfAccuracyFell
        expr: max by (model) (streamclf_accuracy_high < max_over_time(streamclf_accuracy_low[7d]))
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is less accurate than it was this week, by more than chance."

      - alert: StreamclfLabelsHeld
        expr: max by (model) (delta(streamclf_held[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is holding labels back."

      - alert: StreamclfDrift
        expr: max by (model) (delta(streamclf_drifts[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Labels of {{ $labels.model }} have changed their meaning.
