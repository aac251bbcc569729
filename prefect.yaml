name: oczy

definitions:
  work_pool: &pool
    name: oczy
    job_variables:
      env:  # a worker imports Prefect before oczy can turn its telemetry off
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"

deployments:
  - name: nightly
    entrypoint: flows/nightly.py:nightly
    work_pool: *pool
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW  # a night that is still running does the next one's work too

  - name: pipeline
    description: From curriculum to report. The parameters are the flags of `oczy run`.
    entrypoint: flows/pipeline.py:pipeline
    work_pool: *pool
    concurrency_limit: 1

  - name: curriculum
    entrypoint: flows/stages.py:curriculum
    work_pool: *pool
    concurrency_limit: 1

  - name: rollout
    entrypoint: flows/stages.py:rollout
    work_pool: *pool
    concurrency_limit: 1

  - name: encode
    entrypoint: flows/stages.py:encode
    work_pool: *pool
    concurrency_limit: 1

  - name: strip
    entrypoint: flows/stages.py:strip
    work_pool: *pool
    concurrency_limit: 1

  - name: critic
    entrypoint: flows/stages.py:critic
    work_pool: *pool
    concurrency_limit: 1

  - name: score
    entrypoint: flows/stages.py:score
    work_pool: *pool
    concurrency_limit: 1

  - name: replay
    entrypoint: flows/stages.py:replay
    work_pool: *pool
    concurrency_limit: 1

  - name: read
    entrypoint: flows/stages.py:read
    work_pool: *pool
    concurrency_limit: 1

  - name: topics
    entrypoint: flows/stages.py:topics
    work_pool: *pool
    concurrency_limit: 1

  - name: rates
    entrypoint: flows/stages.py:rates
    work_pool: *pool
    concurrency_limit: 1

  - name: examples
    entrypoint: flows/stages.py:examples
    work_pool: *pool
    concurrency_limit: 1

  - name: adapter
    entrypoint: flows/stages.py:adapter
    work_pool: *pool
    concurrency_limit: 1

  - name: gate
    entrypoint: flows/stages.py:gate
    work_pool: *pool
    concurrency_limit: 1

  - name: metrics
    entrypoint: flows/stages.py:metrics
    work_pool: *pool
    concurrency_limit: 1

  - name: report
    entrypoint: flows/stages.py:report
    work_pool: *pool
    concurrency_limit: 1
