# Example Prometheus alert rules for stream_assess. Set the durations to suit your periods.
# All but the last also fire for segments. Add {segment=""} to a metric to leave them out.
groups:
  - name: stream_assess
    rules:
      - alert: ChampionBeyondTolerance
        expr: stream_assess_exceeding == 1 and stream_assess_champion == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.monitor }}{{ with $labels.segment }} ({{ . }}){{ end }}: champion {{ $labels.model }} is beyond the tolerance"

      - alert: ChampionChanged
        expr: stream_assess_champion == 1 and changes(stream_assess_champion[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.monitor }}{{ with $labels.segment }} ({{ . }}){{ end }}: {{ $labels.model }} is the new champion"

      - alert: ModelSilent
        expr: stream_assess_silent == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}{{ with $labels.segment }} ({{ . }}){{ end }}: {{ $labels.model }} has stopped being scored"

      - alert: LossesFailing
        expr: >
          rate(stream_assess_failed_samples_total[15m])
          / ignoring (model) group_left rate(stream_assess_samples_total[15m]) > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}{{ with $labels.segment }} ({{ . }}){{ end }}: over 1% of the losses of {{ $labels.model }} are infinite"

      - alert: AnswerHasWarning
        expr: stream_assess_warning{kind!~"silent|failing"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}{{ with $labels.segment }} ({{ . }}){{ end }}: the answer has a warning of the kind {{ $labels.kind }}"

      - alert: MonitorStalled
        expr: increase(stream_assess_periods_total{segment=""}[1h]) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}{{ with $labels.segment }} ({{ . }}){{ end }}: no period has closed for an hour"
