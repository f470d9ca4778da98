# Deployments for a process work pool named `smearflow`. docs/operations.md takes you from here to a scheduled run.
# Runs start in a temporary directory, so every path must be absolute, or an s3:// URL.
name: smearflow
pull: []

definitions:
  pool: &pool
    name: smearflow
  one_at_a_time: &one_at_a_time
    limit: 1
    collision_strategy: CANCEL_NEW

deployments:
  - name: nightly
    description: Analyse what is new in the inbox.
    entrypoint: smearflow.flows.analyze.ingest
    work_pool: *pool
    concurrency_limit: *one_at_a_time
    schedules:
      - cron: "0 2 * * *"
    parameters:
      inbox: "{{ $SMEARFLOW_INBOX }}"
      store: "{{ $SMEARFLOW_STORE }}"

  - name: archive
    description: Bring the store up to a model, segmenter or feature set.
    entrypoint: smearflow.flows.analyze.reprocess
    work_pool: *pool
    parameters:
      store: "{{ $SMEARFLOW_STORE }}"

  - name: corrections
    description: Train on the store's corrections, and register the model as `ourlab`.
    entrypoint: smearflow.flows.train.train
    work_pool: *pool
    parameters:
      store: "{{ $SMEARFLOW_STORE }}"
      name: ourlab
