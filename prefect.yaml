name: oczy

deployments:
  - name: pipeline
    description: From curriculum to verdicts. The parameters are the flags of `oczy run`.
    entrypoint: flows/pipeline.py:pipeline
    work_pool:
      name: oczy
