# One job's two deployments, for a work pool. They are those that `wayfolk serve` registers.
#
#   prefect work-pool create wayfolk --type process
#   WAYFOLK_JOB=churn.toml WAYFOLK_FLOW=outbound \
#       prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
#   prefect worker start --pool wayfolk
#
# WAYFOLK_FLOW is the job's flow, with an underscore in next_location.
# Where the job has no cron line, the deployment's schedule is switched off.
name: wayfolk

build:
  - wayfolk.deployments.definitions.read_job:
      id: job
      path: "{{ $WAYFOLK_JOB }}"
      flow: "{{ $WAYFOLK_FLOW }}"

# The worker has Wayfolk installed, so there is no code to fetch.
pull: []

definitions:
  pool: &pool
    name: wayfolk
    job_variables:
      env:
        PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "{{ job.heartbeat_s }}"

deployments:
  - entrypoint: "wayfolk.flows.{{ $WAYFOLK_FLOW }}.{{ $WAYFOLK_FLOW }}"
    name: "{{ job.run.name }}"
    description: "{{ job.run.description }}"
    tags: "{{ job.run.tags }}"
    parameters:
      job: "{{ job.run.parameters.job }}"
      out: "{{ job.run.parameters.out }}"
      reveal: "{{ job.run.parameters.reveal }}"
    schedules:
      - cron: "{{ job.run.cron }}"
        timezone: "{{ job.run.timezone }}"
        active: "{{ job.run.is_scheduled }}"
    work_pool: *pool

  - entrypoint: "wayfolk.flows.{{ $WAYFOLK_FLOW }}.score"
    name: "{{ job.score.name }}"
    description: "{{ job.score.description }}"
    tags: "{{ job.score.tags }}"
    parameters:
      job: "{{ job.score.parameters.job }}"
      out: "{{ job.score.parameters.out }}"
      reveal: "{{ job.score.parameters.reveal }}"
    schedules:
      - cron: "{{ job.score.cron }}"
        timezone: "{{ job.score.timezone }}"
        active: "{{ job.score.is_scheduled }}"
    work_pool: *pool
