# Example alerting rules. Every worker reports the whole namespace, hence `max by (job)`.
groups:
  - name: rarepath
    rules:
      - alert: RarepathWorkerUnhealthy
        expr: rarepath_healthy == 0 or up{job="rarepath"} == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} is down, stuck, or waits for a server. See its /healthz."

      - alert: RarepathRoleMissing
        expr: max by (job, role) (rarepath_workers) == 0
        for: 2m
        annotations:
          summary: No worker has the role {{ $labels.role }}.

      - alert: RarepathFallingBehind
        expr: >
          max by (job) (rarepath_phase{phase="catching_up"}) == 1
          and sum by (job) (deriv(rarepath_lag[15m])) > 0
        for: 15m
        annotations:
          summary: The lag grows. Add workers.

      # A dead sensor has no lag.
      - alert: RarepathSensorSilent
        expr: min by (job, sensor) (rarepath_sensor_age_seconds) > 900
        annotations:
          summary: "{{ $labels.sensor }} has sent no record for 15 minutes."

      # For sensors that give no name. Where each has a partition, group by that too.
      - alert: RarepathInputSilent
        expr: min by (job) (rarepath_last_record_age_seconds) > 900
        annotations:
          summary: No record has arrived for 15 minutes.

      - alert: RarepathManyRejected
        expr: >
          max by (job) (rate(rarepath_rejected_total[15m]))
          > 0.01 * max by (job) (rate(rarepath_read_total[15m]))
        for: 15m
        annotations:
          summary: Over 1% of the input cannot be read. The rejected topic gives the reasons.

      - alert: RarepathLostRecords
        expr: >
          max by (job) (
            increase(rarepath_lost_messages_total[1h]) + increase(rarepath_lost_blocks_total[1h])
            + increase(rarepath_oversized_total[1h]) + increase(rarepath_dropped_total[1h])
          ) > 0
        annotations:
          summary: Records were lost before they were scored. See `rarepath status`.

      # Leave this one out if the workers run with --frozen.
      - alert: RarepathNotLearning
        expr: >
          max by (job) (changes(rarepath_model_version[1h])) == 0
          and max by (job) (increase(rarepath_learned_total[1h])) > 0
        for: 15m
        annotations:
          summary: Transitions are counted, but no new version of the model appears.

      - alert: RarepathAlertsNotDelivered
        expr: >
          sum by (job, destination) (
            increase(rarepath_forward_refused_total[1h]) + increase(rarepath_forward_lost_total[1h])
          ) > 0
        annotations:
          summary: "{{ $labels.destination }} missed alerts. The forwarder's log names them."
