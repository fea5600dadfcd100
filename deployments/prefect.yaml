# One job's three deployments, for a work pool. They are those that `wayfolk serve` registers.
#
#   prefect work-pool create wayfolk --type process
#   WAYFOLK_JOB=churn.toml prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
#   prefect worker start --pool wayfolk
#
# Where the job has no cron line, the deployment's schedule is switched off.
name: wayfolk

# The worker has Wayfolk installed, so there is no code to fetch.
pull: []

definitions:
  deployment: &deployment
    name: "{{ job.name }}"
    description: "{{ job.description }}"
    tags: "{{ job.tags }}"
    work_pool:
      name: wayfolk
      job_variables:
        env:
          PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "{{ job.heartbeat_s }}"
  scheduled: &scheduled
    <<: *deployment
    parameters:
      job: "{{ job.parameters.job }}"
      origin: "{{ job.parameters.origin }}"
      out: "{{ job.parameters.out }}"
      reveal: "{{ job.parameters.reveal }}"
    schedules:
      - slug: job-file
        cron: "{{ job.cron }}"
        day_or: "{{ job.day_or }}"
        timezone: "{{ job.timezone }}"
        active: "{{ job.is_scheduled }}"

deployments:
  - <<: *scheduled
    entrypoint: wayfolk.deployments.pool.run
    build:
      - wayfolk.deployments.pool.read_job: { id: job, kind: run }

  - <<: *scheduled
    entrypoint: wayfolk.deployments.pool.score
    build:
      - wayfolk.deployments.pool.read_job: { id: job, kind: score }

  - <<: *deployment
    entrypoint: wayfolk.deployments.pool.promote
    build:
      - wayfolk.deployments.pool.read_job: { id: job, kind: promote }
    parameters:
      job: "{{ job.parameters.job }}"
      origin: "{{ job.parameters.origin }}"
