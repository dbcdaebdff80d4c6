# Include this in .gitlab-ci.yml. Set the masked variables HANDRAIL_SOURCE, DEEPSEEK_API_KEY and GITLAB_TOKEN
# (a project token with the api scope and the Developer role). GitLab starts no pipeline on a comment, so add
# two schedules: a frequent one with HANDRAIL_JOB=watch, and a daily one with HANDRAIL_JOB=review.
handrail:
  image: python:3.12
  resource_group: handrail
  variables:
    GIT_STRATEGY: none # the bot makes its own copy
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $HANDRAIL_JOB
  script:
    - apt-get update && apt-get install -y bubblewrap && pip install "$HANDRAIL_SOURCE"
    - handrail bot "$HANDRAIL_JOB" --every 0
  artifacts: # a patch that could not be pushed
    when: on_failure
    paths: [handover/*.patch]
