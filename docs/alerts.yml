# Example Prometheus alert rules for stream_assess. Set the durations to suit your periods.
# The first six also fire for segments. Add {segment=""} to a metric to leave them out.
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

      - alert: ChampionBarred
        expr: stream_assess_barred == 1 and stream_assess_champion == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.monitor }}{{ with $labels.segment }} ({{ . }}){{ end }}: champion {{ $labels.model }} breaks a limit, and no model can replace it"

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

  # For `stream-assess serve`. Make each range longer than the usual delay of your labels.
  - name: stream_assess_service
    rules:
      - alert: LabelsStopped
        expr: >
          delta(stream_assess_ledger_pending[1h]) > 0
          and increase(stream_assess_ledger_scored_total[1h]) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}: predictions pile up, and none has been scored for an hour"

      - alert: LabelsWaiting
        expr: >
          delta(stream_assess_ledger_early[1h])
          > 0.05 * increase(stream_assess_ledger_scored_total[1h])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}: labels pile up with no prediction; check that both have the same ids"

      - alert: LabelsUnmatched
        expr: >
          increase(stream_assess_ledger_unmatched_total[1h])
          > 0.05 * increase(stream_assess_ledger_scored_total[1h])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}: many labels are lost for want of a prediction"

      - alert: PredictionsExpiring
        expr: >
          increase(stream_assess_ledger_expired_total[1h])
          > 0.05 * increase(stream_assess_ledger_scored_total[1h])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}: many predictions expire with no label, which can bias the answer"

      - alert: LabelsCorrected
        expr: >
          increase(stream_assess_ledger_corrected_total[1h])
          > 0.05 * increase(stream_assess_ledger_scored_total[1h])
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.monitor }}: many labels were replaced, so earlier answers may have been wrong"

      - alert: RowsRejected
        expr: >
          increase(stream_assess_ledger_rejected_total[15m]) > 0
          or increase(stream_assess_ledger_refused_total[15m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}: bad rows are being sent; the service's log says why"

      - alert: WritesFailing
        expr: stream_assess_ledger_writes_failing == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.monitor }}: the store takes no writes; the service's log says why"
