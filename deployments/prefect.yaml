# One job's two deployments, for a work pool. They are those that `wayfolk serve` registers.
#
#   prefect work-pool create wayfolk --type process
#   WAYFOLK_JOB=churn.toml WAYFOLK_FLOW=outbound \
#       prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
#   prefect worker start --pool wayfolk
#
# WAYFOLK_FLOW is the job's flow, with an underscore in next_location.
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
    parameters: "{{ job.run.parameters }}"
    schedules: "{{ job.run.schedules }}"
    work_pool: *pool

  - entrypoint: "wayfolk.flows.{{ $WAYFOLK_FLOW }}.score"
    name: "{{ job.score.name }}"
    description: "{{ job.score.description }}"
    tags: "{{ job.score.tags }}"
    parameters: "{{ job.score.parameters }}"
    schedules: "{{ job.score.schedules }}"
    work_pool: *pool
