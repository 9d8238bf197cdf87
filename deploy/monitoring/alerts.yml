# Prometheus alert rules for schedlog. They expect one scrape job for each log, which covers its writer and standbys.
groups:
  - name: schedlog-writer
    rules:
      - alert: SchedlogNoWriter
        # The first part remembers a job whose processes have all gone. The last covers having none at all.
        expr: |
          (group by (job) (last_over_time(schedlog_role[1d]))
            unless on (job) schedlog_role{schedlog_role="writing"} == 1)
          or absent_over_time(schedlog_role[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No process is writing the log, so nothing is scheduled. Read /healthz and the writer's log lines.
      - alert: SchedlogWriterStalled
        # The writer's loop runs twice a second, even with nothing to do.
        expr: schedlog_loop_age_seconds > 30 and on (job, instance) schedlog_role{schedlog_role="writing"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The writer is up but makes no progress. Check its store and its CPU.
      - alert: SchedlogInboxBacklog
        expr: schedlog_inbox_lag > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests come faster than they are answered. Compare the times to decide and to sync.
      - alert: SchedlogEngineFault
        expr: increase(schedlog_engine_faults_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The engine raised an exception. The writer's log lines name what it set aside.
      - alert: SchedlogStoreFailing
        expr: increase(schedlog_store_failures_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The writer failed to use its log. Check the brokers or the disk.
      - alert: SchedlogCheckpointFailing
        # Attempts are up to 10 minutes apart.
        expr: increase(schedlog_checkpoint_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A checkpoint failed, so restarts get slower. The writer's log lines give the cause.

  - name: schedlog-queues
    rules:
      - alert: SchedlogLongWait
        expr: schedlog_queue_oldest_wait_seconds{leaf="true"} > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An ask in {{ $labels.queue }} has waited for over an hour. Run schedlog why on it."
      - alert: SchedlogQueueBelowGuarantee
        # A queue that has reached its guarantee in any one type has got its share, so only its fullest type counts.
        expr: |
          max without (resource) (schedlog_queue_used / (schedlog_queue_guaranteed > 0)) < 0.9
          and max without (resource) (schedlog_queue_pending and schedlog_queue_guaranteed > 0) > 0
          and schedlog_queue_oldest_wait_seconds > 300
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.queue }} is below its guarantee while its asks wait. Run schedlog why on one."
      - alert: SchedlogReleaseUnconfirmed
        expr: schedlog_queue_oldest_unconfirmed_release_seconds{leaf="true"} > 600
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A release in {{ $labels.queue }} is unconfirmed after 10 minutes. Check the resource manager."
      - alert: SchedlogIdlePlaceholders
        expr: |
          max without (resource) (
            schedlog_queue_idle_placeholder_resources{queue="root"} / ignoring (queue, leaf) (schedlog_capacity > 0)
          ) > 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Idle placeholders hold over a fifth of the cluster. Look for gangs that cannot become whole.

  - name: schedlog-kube
    rules:
      - alert: SchedlogKubeDown
        # A writer stays healthy without its binding, so no other alert would fire.
        expr: |
          group by (job) (last_over_time(schedlog_kube_role[1d]))
            unless on (job) schedlog_kube_role{schedlog_kube_role=~"scheduling|observing"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No process binds or records the cluster's pods. Read /readyz and the log lines of schedlog kube.

  - name: schedlog-witness
    rules:
      - alert: SchedlogWitnessAlarm
        # The alert outlasts a witness that stops after raising the alarm.
        expr: max_over_time(schedlog_witness_alarm[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: The witness found a forged cycle or a changed history. Keep its seals and read its output.
      - alert: SchedlogWitnessSilent
        expr: time() - max by (job) (last_over_time(schedlog_witness_last_check_timestamp_seconds[1d])) > 300
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The witness has not checked the log for 5 minutes, so a forgery would go unseen.
