# tests/fixtures/alerts_test.yml has a case for each rule.

groups:
  - name: ternd
    rules:
      - alert: TerndDown
        expr: up{job="ternd"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gives no metrics"
          description: It is down, or is still downloading or loading its model.

      - alert: TerndEngineStuck
        expr: ternd_step_age_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: "A step on {{ $labels.instance }} has run for over a minute"
          description: Look for swapping or a failed GPU, and restart it.

      - alert: TerndServerErrors
        # The series appears only with the first such error, which `increase` cannot see.
        expr: >-
          sum by (instance) (increase(ternd_request_errors_total{status="500"}[10m])) > 0
          or sum by (instance) (
            ternd_request_errors_total{status="500"} unless ternd_request_errors_total offset 10m
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has answered with status 500"
          description: Its log has the cause.

      - alert: TerndQueueNeverEmpties
        expr: sum by (instance) (ternd_num_requests_waiting) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Requests have waited on {{ $labels.instance }} for 15 minutes on end"
          description: Raise engine.slots if the cache has room, or add a replica.

      - alert: TerndSlowFirstToken
        expr: histogram_quantile(0.95, rate(ternd_time_to_first_token_seconds_bucket[10m])) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tenant }} waits over 30 s for the first token of one reply in 20"
          description: Look at its queue and its cache hits.

      - alert: TerndCacheTooSmall
        expr: >-
          rate(ternd_recomputed_tokens_total[10m]) / rate(ternd_computed_tokens_total[10m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} repeats over a tenth of its work for lack of cache"
          description: Raise cache.memory, take a smaller cache.type, or lower engine.slots.

      - alert: TerndTenantRefused
        expr: sum by (tenant, reason) (rate(ternd_admission_rejections_total[5m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.tenant }} keeps being refused for {{ $labels.reason }}"
          description: Raise that limit, or look for a client that is out of control.

      - alert: TerndLedgerFailing
        expr: ternd_ledger_recording == 0 or increase(ternd_ledger_write_failures_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot record usage"
          description: Its log has the cause, such as a full disk, a lock or a damaged file.

      - alert: TerndClusterDatabaseDown
        # The second part finds a database that comes and goes.
        expr: ternd_cluster_connected == 0 or increase(ternd_cluster_outages_total[10m]) > 5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use the cluster's database"
          description: It serves with its own limits, and keeps its rows. Its log has the cause.

      - alert: TerndClusterUsageBehind
        expr: ternd_cluster_unshipped_rows > 1000 and ternd_cluster_connected == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The cluster's usage lacks many rows of {{ $labels.instance }}"
          description: Unless it is shipping a long history, the database is too slow.

      - alert: TerndReloadFailed
        expr: increase(ternd_config_reloads_total{result="failure"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new settings within the last hour"
          description: The old keys and limits held, and a restart would fail. Its log has the cause.

      - alert: TerndModelFailing
        expr: ternd_model_load_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load {{ $labels.model_name }}"
          description: Its log has the cause. If this was a replacement, the old model still serves.

      - alert: TerndModelsTakingTurns
        expr: increase(ternd_model_loads_total[30m]) > 10
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} keeps loading {{ $labels.model_name }}"
          description: Give the models smaller caches so that they fit together, or raise idle_unload.

      - alert: TerndDiskTierOff
        expr: ternd_cache_disk_on == 0 or increase(ternd_cache_disk_outages_total[5m]) > 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk tier of {{ $labels.instance }} is off"
          description: Its disk is full, gone, hung or in use by another server. Replies are not harmed.

      - alert: TerndDiskTierDamaged
        expr: increase(ternd_cache_disk_damaged_pages_total[1h]) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} finds damaged pages in its disk tier"
          description: Unless it has just lost power, its disk is failing. Replies are not harmed.
