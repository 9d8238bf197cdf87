# Run with `promtool test rules alerts.test.yml`. Each alert has a time at which it is quiet, and one at which it fires.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a standby takes over and later goes, while another log stays well
    interval: 1m
    input_series:
      - series: schedlog_role{job="a",instance="one",schedlog_role="writing"}
        values: 1x4 stale
      - series: schedlog_role{job="a",instance="two",schedlog_role="writing"}
        values: 0x5 1x4 stale
      - series: schedlog_role{job="b",instance="three",schedlog_role="writing"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 7m, alertname: SchedlogNoWriter, exp_alerts: []}
      - {eval_time: 9m, alertname: SchedlogNoWriter, exp_alerts: []}
      - eval_time: 15m
        alertname: SchedlogNoWriter
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations:
              summary: No process is writing the log, so nothing is scheduled. Read /healthz and the writer's log lines.
  - name: no writer was ever scraped
    interval: 1m
    input_series: []
    alert_rule_test:
      - {eval_time: 1m, alertname: SchedlogNoWriter, exp_alerts: []}
      - eval_time: 3m
        alertname: SchedlogNoWriter
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No process is writing the log, so nothing is scheduled. Read /healthz and the writer's log lines.
  - name: the writer's loop stops, while another process is still starting
    interval: 1m
    input_series:
      - series: schedlog_role{job="a",instance="one",schedlog_role="writing"}
        values: 1x10
      - series: schedlog_role{job="a",instance="two",schedlog_role="writing"}
        values: 0x10
      - series: schedlog_loop_age_seconds{job="a",instance="one"}
        values: 0x4 60+60x5
      - series: schedlog_loop_age_seconds{job="a",instance="two"}
        values: 0+60x10
    alert_rule_test:
      - {eval_time: 4m, alertname: SchedlogWriterStalled, exp_alerts: []}
      - eval_time: 7m
        alertname: SchedlogWriterStalled
        exp_alerts:
          - exp_labels: {severity: critical, job: a, instance: one}
            exp_annotations:
              summary: The writer is up but makes no progress. Check its store and its CPU.
  - name: a burst passes and a backlog stays
    interval: 1m
    input_series:
      - series: schedlog_inbox_lag
        values: 50000x5 0 20000x15
    alert_rule_test:
      - {eval_time: 11m, alertname: SchedlogInboxBacklog, exp_alerts: []}
      - eval_time: 18m
        alertname: SchedlogInboxBacklog
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Requests come faster than they are answered. Compare the times to decide and to sync.
  - name: engine faults rise once
    interval: 1m
    input_series:
      - series: schedlog_engine_faults_total
        values: 0x5 1x30
    alert_rule_test:
      - {eval_time: 5m, alertname: SchedlogEngineFault, exp_alerts: []}
      - eval_time: 7m
        alertname: SchedlogEngineFault
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The engine raised an exception. The writer's log lines name what it set aside.
      - {eval_time: 25m, alertname: SchedlogEngineFault, exp_alerts: []}
  - name: store failures rise once
    interval: 1m
    input_series:
      - series: schedlog_store_failures_total
        values: 0x5 1x30
    alert_rule_test:
      - {eval_time: 5m, alertname: SchedlogStoreFailing, exp_alerts: []}
      - eval_time: 7m
        alertname: SchedlogStoreFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The writer failed to use its log. Check the brokers or the disk.
      - {eval_time: 25m, alertname: SchedlogStoreFailing, exp_alerts: []}
  - name: checkpoint failures rise once
    interval: 1m
    input_series:
      - series: schedlog_checkpoint_failures_total
        values: 0x5 1x30
    alert_rule_test:
      - {eval_time: 5m, alertname: SchedlogCheckpointFailing, exp_alerts: []}
      - eval_time: 7m
        alertname: SchedlogCheckpointFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A checkpoint failed, so restarts get slower. The writer's log lines give the cause.
      - {eval_time: 25m, alertname: SchedlogCheckpointFailing, exp_alerts: []}
  - name: a long wait is reported for its leaf alone
    interval: 1m
    input_series:
      - series: schedlog_queue_oldest_wait_seconds{queue="root.a",leaf="true"}
        values: 0+60x70
      - series: schedlog_queue_oldest_wait_seconds{queue="root",leaf="false"}
        values: 0+60x70
    alert_rule_test:
      - {eval_time: 60m, alertname: SchedlogLongWait, exp_alerts: []}
      - eval_time: 67m
        alertname: SchedlogLongWait
        exp_alerts:
          - exp_labels: {severity: warning, queue: root.a, leaf: "true"}
            exp_annotations:
              summary: An ask in root.a has waited for over an hour. Run schedlog why on it.
  - name: one queue starves, one has all its memory, and one is served at once
    interval: 1m
    input_series:
      - series: schedlog_queue_used{queue="root.a",leaf="true",resource="vcore"}
        values: 2x20
      - series: schedlog_queue_guaranteed{queue="root.a",leaf="true",resource="vcore"}
        values: 8x20
      - series: schedlog_queue_pending{queue="root.a",leaf="true",resource="vcore"}
        values: 4x20
      - series: schedlog_queue_used{queue="root.a",leaf="true",resource="memory"}
        values: 10x20
      - series: schedlog_queue_guaranteed{queue="root.a",leaf="true",resource="memory"}
        values: 100x20
      - series: schedlog_queue_oldest_wait_seconds{queue="root.a",leaf="true"}
        values: 0+60x20
      - series: schedlog_queue_used{queue="root.full",leaf="true",resource="vcore"}
        values: 2x20
      - series: schedlog_queue_guaranteed{queue="root.full",leaf="true",resource="vcore"}
        values: 8x20
      - series: schedlog_queue_pending{queue="root.full",leaf="true",resource="vcore"}
        values: 4x20
      - series: schedlog_queue_used{queue="root.full",leaf="true",resource="memory"}
        values: 100x20
      - series: schedlog_queue_guaranteed{queue="root.full",leaf="true",resource="memory"}
        values: 100x20
      - series: schedlog_queue_oldest_wait_seconds{queue="root.full",leaf="true"}
        values: 0+60x20
      - series: schedlog_queue_used{queue="root.brisk",leaf="true",resource="vcore"}
        values: 2x20
      - series: schedlog_queue_guaranteed{queue="root.brisk",leaf="true",resource="vcore"}
        values: 8x20
      - series: schedlog_queue_pending{queue="root.brisk",leaf="true",resource="vcore"}
        values: 4x20
      - series: schedlog_queue_used{queue="root.brisk",leaf="true",resource="memory"}
        values: 10x20
      - series: schedlog_queue_guaranteed{queue="root.brisk",leaf="true",resource="memory"}
        values: 100x20
      - series: schedlog_queue_oldest_wait_seconds{queue="root.brisk",leaf="true"}
        values: 5x20
    alert_rule_test:
      - {eval_time: 10m, alertname: SchedlogQueueBelowGuarantee, exp_alerts: []}
      - eval_time: 17m
        alertname: SchedlogQueueBelowGuarantee
        exp_alerts:
          - exp_labels: {severity: critical, queue: root.a, leaf: "true"}
            exp_annotations:
              summary: root.a is below its guarantee while its asks wait. Run schedlog why on one.
  - name: a release is confirmed late
    interval: 1m
    input_series:
      - series: schedlog_queue_oldest_unconfirmed_release_seconds{queue="root.a",leaf="true"}
        values: 0+60x14 0x5
    alert_rule_test:
      - {eval_time: 10m, alertname: SchedlogReleaseUnconfirmed, exp_alerts: []}
      - eval_time: 13m
        alertname: SchedlogReleaseUnconfirmed
        exp_alerts:
          - exp_labels: {severity: critical, queue: root.a, leaf: "true"}
            exp_annotations:
              summary: A release in root.a is unconfirmed after 10 minutes. Check the resource manager.
      - {eval_time: 16m, alertname: SchedlogReleaseUnconfirmed, exp_alerts: []}
  - name: placeholders grow from a tenth of the cluster to a half
    interval: 1m
    input_series:
      - series: schedlog_queue_idle_placeholder_resources{queue="root",leaf="false",resource="vcore"}
        values: 10x40 50x40
      - series: schedlog_capacity{resource="vcore"}
        values: 100x81
      - series: schedlog_queue_idle_placeholder_resources{queue="root",leaf="false",resource="gpu"}
        values: 1x81
      - series: schedlog_capacity{resource="gpu"}
        values: 0x81
    alert_rule_test:
      - {eval_time: 40m, alertname: SchedlogIdlePlaceholders, exp_alerts: []}
      - eval_time: 75m
        alertname: SchedlogIdlePlaceholders
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Idle placeholders hold over a fifth of the cluster. Look for gangs that cannot become whole.
  - name: the witness raises the alarm and stops
    interval: 1m
    input_series:
      - series: schedlog_witness_alarm
        values: 0x4 1 stale
    alert_rule_test:
      - {eval_time: 4m, alertname: SchedlogWitnessAlarm, exp_alerts: []}
      - eval_time: 5m
        alertname: SchedlogWitnessAlarm
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The witness found a forged cycle or a changed history. Keep its seals and read its output.
      - eval_time: 30m
        alertname: SchedlogWitnessAlarm
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The witness found a forged cycle or a changed history. Keep its seals and read its output.
  - name: one witness hangs and one goes on
    interval: 1m
    input_series:
      - series: schedlog_witness_last_check_timestamp_seconds{job="a"}
        values: 0+60x5 300x15
      - series: schedlog_witness_last_check_timestamp_seconds{job="b"}
        values: 0+60x20
    alert_rule_test:
      - {eval_time: 9m, alertname: SchedlogWitnessSilent, exp_alerts: []}
      - eval_time: 13m
        alertname: SchedlogWitnessSilent
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations:
              summary: The witness has not checked the log for 5 minutes, so a forgery would go unseen.
  - name: the witness goes
    interval: 1m
    input_series:
      - series: schedlog_witness_last_check_timestamp_seconds{job="a"}
        values: 0+60x5 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: SchedlogWitnessSilent, exp_alerts: []}
      - eval_time: 20m
        alertname: SchedlogWitnessSilent
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations:
              summary: The witness has not checked the log for 5 minutes, so a forgery would go unseen.
  - name: the binding goes, and its standby does not take over
    interval: 1m
    input_series:
      - series: schedlog_kube_role{job="a",instance="one",schedlog_kube_role="scheduling"}
        values: 1x4 stale
      - series: schedlog_kube_role{job="a",instance="two",schedlog_kube_role="standby"}
        values: 1x10
    alert_rule_test:
      - {eval_time: 4m, alertname: SchedlogKubeDown, exp_alerts: []}
      - eval_time: 9m
        alertname: SchedlogKubeDown
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations:
              summary: No process binds or records the cluster's pods. Read /readyz and the log lines of schedlog kube.
